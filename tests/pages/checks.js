// What test_every_page.py asks of a page. Each fault comes as a line of text.

window.checks = (() => {
  const CONTROLS = "a[href], button, input, select, textarea, summary, [data-api]:not(form)";
  const reached = new Set();
  const faults = [];

  const all = (selector) => [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility());
  const line = (fault, element) => `${fault}: ${element.outerHTML.slice(0, 140).replaceAll("\n", " ")}`;
  const scrolls = (element) => getComputedStyle(element).overflowX !== "visible";
  const around = (element) => (element ? [element, ...around(element.parentElement)] : []);

  // The ring may be on what holds the element, as with a file's field in its label.
  function hasRing(element) {
    return around(element).slice(0, 2).map((it) => getComputedStyle(it)).some((style) => {
      return (style.outlineStyle !== "none" && style.outlineWidth !== "0px") || / 0px [1-9]\d*px$/.test(style.boxShadow);
    });
  }

  // Whether a part of it is in the window, with nothing over it.
  function isInSight(element) {
    const shown = element.closest("label") ?? element;
    return [...shown.getClientRects()].some(({ left, top, right, bottom }) => {
      const x = (Math.max(left, 0) + Math.min(right, innerWidth)) / 2;
      const y = (Math.max(top, 0) + Math.min(bottom, innerHeight)) / 2;
      return shown.contains(document.elementFromPoint(x, y));
    });
  }

  return {
    // Has the next Tab go to the first control, even if another has taken the focus by itself.
    begin() {
      document.body.tabIndex = -1;
      document.body.focus();
    },

    // Looks at where Tab has led. Says if that is the "end", or "folded" and to be opened.
    stop() {
      const element = document.activeElement;
      if (element === document.body || reached.has(element)) return "end";
      reached.add(element);
      if (!hasRing(element)) faults.push(line("no focus ring", element));
      if (!isInSight(element)) faults.push(line("hidden focus", element));
      return element.matches("details:not([open]) > summary") ? "folded" : "";
    },

    keyboard: () => [
      ...faults,
      ...all(CONTROLS).filter((it) => !reached.has(it) && !it.disabled).map((it) => line("not reached", it)),
      ...all("details:not([open])").map((it) => line("not opened", it)),
    ],

    // What is wider than the window must be in a box that scrolls or cuts it.
    overflow() {
      const width = document.documentElement.clientWidth;
      const right = (it) => it.getBoundingClientRect().left + (scrolls(it) ? it.clientWidth : it.scrollWidth);
      const wide = all("body, body :not(svg *)").filter((it) => right(it) > width + 1 && !around(it.parentElement).some(scrolls));
      return wide.slice(-1).map((it) => line("too wide", it));
    },

    async axe(scheme) {
      const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
      const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
      return serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${scheme} ${id}: ${html.slice(0, 140)}`));
    },
  };
})();
