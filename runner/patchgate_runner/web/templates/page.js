"use strict";

const clock = new Intl.DateTimeFormat(undefined, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
});
for (const time of document.querySelectorAll("time")) {
  time.title = time.textContent;
  time.textContent = clock.format(time.dataset.seconds * 1000);
}

const KEPT_CHARACTERS = 200_000;
const COLOURS = /\x1b\[[0-9;?]*[a-zA-Z]/g;
const HIDDEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const panes = new Map();

function paneFor(live, source) {
  if (!panes.has(source)) {
    const [details, summary, pre] = ["details", "summary", "pre"].map((tag) => document.createElement(tag));
    summary.textContent = source;
    details.open = true;
    details.append(summary, pre);
    live.append(details);
    // A decoder each, since a piece may end inside a character.
    panes.set(source, { pre, decoder: new TextDecoder(), text: "" });
  }
  return panes.get(source);
}

function draw({ pre, text }) {
  const shown = text.replace(COLOURS, "").replace(/\r\n?/g, "\n").replace(HIDDEN, "\ufffd");
  if (shown === pre.textContent) return;
  const atEnd = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 20;
  pre.textContent = shown;
  if (atEnd) pre.scrollTop = pre.scrollHeight;
}

async function follow(live) {
  const phase = document.getElementById("phase");
  for (let after = "0"; ; await pause(document.hidden ? 3000 : 300)) {
    const response = await fetch(`${live.dataset.news}?after=${after}`).catch(() => null);
    if (response && [401, 404].includes(response.status)) return location.reload();
    const news = response?.ok && (await response.json().catch(() => null));
    if (!news) {
      phase.textContent = "the runner doesn't answer; trying again";
      await pause(2000);
      continue;
    }
    if (news.ended) return location.reload();
    after = news.after;
    if (news.phase) phase.textContent = news.phase;
    for (const { source, data } of news.output) {
      const pane = paneFor(live, source);
      const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
      pane.text = (pane.text + pane.decoder.decode(bytes, { stream: true })).slice(-KEPT_CHARACTERS);
    }
    panes.forEach(draw);
  }
}

const live = document.getElementById("live");
if (live) follow(live);
