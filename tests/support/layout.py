"""What a reader would see of a page: text that is cut off, or printed over other text."""

WIDTHS = {"desktop": (1280, "screen"), "phone": (360, "screen"), "print": (700, "print")}

_FAULTS = """() => {
    const faults = [], lines = [], width = document.documentElement.clientWidth;
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const scrolls = each => ["auto", "scroll"].includes(getComputedStyle(each).overflowX);
    while (walker.nextNode()) {
        const text = walker.currentNode, parent = text.parentElement, range = document.createRange();
        if (!text.data.trim() || parent.closest("title") || !parent.checkVisibility()) continue;
        const frame = parent.closest(".wide"), scrolled = frame && scrolls(frame);
        const holder = parent.closest("td, th, .under span, .ticks, .box, svg") || document.body;
        const bounds = holder.getBoundingClientRect();
        range.selectNodeContents(text);
        for (const box of range.getClientRects()) {
            if (box.width < 6) continue;  // a space at the end of a line may hang over
            if (box.left < bounds.left - 1 || box.right > bounds.right + 9 || (!scrolled && box.right > width + 1))
                faults.push(`cut off: ${text.data.slice(0, 60)}`);
            if (!scrolled) lines.push([box, text]);
        }
    }
    lines.sort((a, b) => a[0].top - b[0].top);
    lines.forEach(([a, first], n) => {
        for (let m = n + 1; m < lines.length && lines[m][0].top < a.bottom - 4; m++) {
            const [b, second] = lines[m];
            if (first !== second && Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1)
                faults.push(`overprinted: ${first.data.slice(0, 40)} | ${second.data.slice(0, 40)}`);
        }
    });
    if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
    for (const each of document.querySelectorAll("body *"))
        if (scrolls(each) && each.scrollWidth > each.clientWidth && each.firstElementChild?.tagName !== "TABLE")
            faults.push(`scrolls sideways: ${each.tagName}`);
    return faults;
}"""


def faults(page, size):
    """With everything unfolded."""
    width, media = WIDTHS[size]
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(media=media)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.evaluate("document.querySelectorAll('.asleep').forEach(each => each.classList.remove('asleep'))")
    return page.evaluate(_FAULTS)
