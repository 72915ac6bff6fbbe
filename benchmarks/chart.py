"""The medians of the rows in which all contenders race, as an SVG with a panel of bars for each."""

from html import escape
from statistics import median

from benchmarks.figures import APART, Figures, Row, duration
from benchmarks.workloads import SUITES

_WIDTH, _HEIGHT, _LABEL, _BAR, _STEP = 390, 200, 124, 190, 19


def _panel(row: Row) -> list[str]:
    medians = {name: median(times) for name, times in row.seconds[APART].items()}
    parts = [f'<text x="12" y="16" font-size="13" font-weight="600">{escape(row.title)}</text>']
    for n, name in enumerate(sorted(medians, key=medians.get)):
        y, length = 28 + n * _STEP, max(1, _BAR * medians[name] / max(medians.values()))
        colour = "#0969da" if name.startswith("patchgate") else "#afb8c1"
        parts += [
            f'<text x="{_LABEL - 8}" y="{y + 11}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LABEL}" y="{y}" width="{length:.1f}" height="13" rx="2" fill="{colour}"/>',
            f'<text x="{_LABEL + length + 6:.1f}" y="{y + 11}">{duration(medians[name])}</text>',
        ]
    return parts


def chart(figures: Figures) -> str:
    raced = (figures.rows.get(name) for name in ("no-op", "small", *SUITES))
    rows = [row for row in raced if row and row.seconds.get(APART)]
    width, height = 2 * _WIDTH, 36 + _HEIGHT * ((len(rows) + 1) // 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' font-family="system-ui, sans-serif" font-size="12" fill="#1f2328">',
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        '<text x="12" y="22" fill="#59636e">Median time to a verdict, one second apart.'
        " Shorter is better; each panel has its own scale.</text>",
    ]
    for n, row in enumerate(rows):
        parts += [
            f'<g transform="translate({n % 2 * _WIDTH} {36 + n // 2 * _HEIGHT})">',
            *_panel(row),
            "</g>",
        ]
    return "\n".join([*parts, "</svg>\n"])
