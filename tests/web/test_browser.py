"""The pages in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import patchgate
from support.gates import BROKEN_CALC, HARMLESS, PROJECT, TEST_ADD, spec
from support.serving import new_token

MARKUP = "</pre></title><img src=x onerror=document.title=1><script>document.title=1</script><b id=planted>"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "`make test` installs Chromium"
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[offline, "--no-proxy-server"])


@pytest.fixture
def token(runner, request):
    return new_token(runner, request.node.name[:64])


@pytest.fixture
def client(runner, token):
    with patchgate.Client(runner.address, token=token) as connected:
        yield connected


@pytest.fixture
def visit(browser, runner, token):
    """Logs in on the way to a path. Afterwards, no page may have complained or called another site."""
    page, complaints, addresses = browser.new_page(), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: addresses.append(request.url))

    def go(path):
        page.goto(f"http://{runner.http}{path}")
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_role("button", name="Log out")).to_be_visible()
        return page

    yield go
    page.close()
    assert [text for text in complaints if "status of 401" not in text] == []
    assert all(url.startswith(f"http://{runner.http}/") and token not in url for url in addresses)


def test_from_the_history_to_a_checks_evidence(client, visit, make_repo, diff):
    repo = make_repo(PROJECT)
    client.check(repo, diff(repo, HARMLESS), label="notes")
    broken = client.check(repo, diff(repo, {"calc.py": BROKEN_CALC}), label="minus")
    for number in range(50):
        client.check(repo, "no patch at all", label=f"prose {number}")

    page = visit("/")
    names = page.locator("td.name")
    expect(names).to_have_count(50)
    expect(page.locator("figure circle")).to_have_count(52)
    expect(page.locator("figure rect.fail")).to_have_count(1)
    assert page.evaluate("document.cookie") == ""
    page.get_by_role("link", name="Older checks").click()
    expect(names).to_have_text(["minus", "notes"])
    page.get_by_role("searchbox").fill("NOTES")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["notes"])
    page.get_by_role("link", name="fail", exact=True).click()
    page.get_by_role("link", name="Show all").click()
    page.get_by_role("link", name="fail", exact=True).click()
    expect(names).to_have_text(["minus"])

    page.get_by_role("link", name="minus").click()
    expect(page.locator("#tests summary")).to_have_text([f"passed → failed {TEST_ADD}"])
    expect(page.locator("#tests pre")).to_contain_text("assert -1 == 5")
    expect(page.locator("#diff .added")).to_have_text(["+    return a - b"])
    expect(page.locator("#manifest")).to_contain_text(broken.manifest.image)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_markup_stays_text_wherever_it_comes_from(client, visit, make_repo, diff):
    test = f"import pytest, text\n@pytest.mark.parametrize('x', [{MARKUP!r}])\ndef test_it(x):\n    assert not text.T\n"
    repo = make_repo({"text.py": "T = ''\n", "test_it.py": test} | spec("cat text.py", "pytest"))
    result = client.check(repo, diff(repo, {"text.py": f"T = {MARKUP!r}  # \u202e\n"}), label=MARKUP[:80])

    page = visit(f"/checks/{result.id}")
    for place in ("#tests summary", "#diff", "#steps"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("#diff")).to_contain_text("# \\u202e")
    expect(page).to_have_title(f"fail: {MARKUP[:80]} · Patchgate")
    expect(page.locator("img, #planted, main script")).to_have_count(0)
    page.get_by_role("link", name="Patchgate").click()
    expect(page.locator("td.name")).to_have_text([MARKUP[:80]])
    page.get_by_role("searchbox").fill(f'">{MARKUP}')
    page.keyboard.press("Enter")
    expect(page.get_by_text("No check matches")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_have_value(f'">{MARKUP}')
    expect(page.locator("img, #planted, main script")).to_have_count(0)


def test_output_is_live_until_the_check_ends(client, visit, make_repo):
    script = f"echo '{MARKUP}'; printf '\\033[31m\\303'; sleep 1; printf '\\251\\n'\n"
    script += "for n in $(seq 280); do echo tick $n; sleep 1; done\n"
    check = client.submit(make_repo({"talk.sh": script} | spec("sh talk.sh")))
    try:
        page = visit(f"/checks/{check.id}")
        output = page.locator("#live pre")
        expect(output).to_contain_text(f"{MARKUP}\né\ntick 1")
        ticks = output.text_content().count("tick")
        expect(output).to_contain_text(f"tick {ticks + 1}")
        assert output.text_content().count(MARKUP) == 1
        expect(page.locator("img, #planted, main script")).to_have_count(0)
    finally:
        client.cancel(check.id)
    expect(page.locator("h1 .badge")).to_have_text("cancelled")
