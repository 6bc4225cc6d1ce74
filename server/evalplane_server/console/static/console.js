// Keeps a page whose <main> says data-live up to date. Everything else works without a script.

const SHORTEST_PAUSE_MS = 1500;

// Changes `shown` to match `fresh` in place, so that scroll, focus and selection survive.
function patch(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  // An open form keeps what was typed, and what its reader was shown.
  if (shown.matches(":popover-open")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const unused = new Set(shown.childNodes);
  const wanted = [...fresh.childNodes].map((child) => {
    for (const twin of unused) {
      if (twin.nodeName !== child.nodeName || twin.id !== child.id) continue;
      unused.delete(twin);
      patch(twin, child);
      return twin;
    }
    return child;
  });
  for (const node of unused) node.remove();
  // An element that is moved loses its focus, so text is moved out of its way instead.
  let place = shown.firstChild;
  for (const node of wanted) {
    while (place && node.parentNode === shown && place !== node && !place.tagName) {
      const text = place;
      place = place.nextSibling;
      text.remove();
    }
    if (node === place) place = place.nextSibling;
    else shown.insertBefore(node, place);
  }
}

function refresh() {
  if (document.hidden) return refreshAfter(0);
  const started = performance.now();
  // Unlike fetch, this parses the page itself, so no text is ever handed to the DOM as HTML.
  const request = new XMLHttpRequest();
  request.open("GET", location.href);
  request.responseType = "document";
  request.timeout = 60000;
  request.onloadend = () => {
    const fresh = request.status === 200 && request.response?.getElementById("main");
    if (request.status === 200 && !fresh) return location.reload(); // signed out
    document.getElementById("stale").hidden = Boolean(fresh);
    if (fresh) {
      document.title = request.response.title;
      patch(document.getElementById("main"), fresh);
    }
    refreshAfter(performance.now() - started);
  };
  request.send();
}

// A page that is slow to make is asked for less often.
function refreshAfter(tookMs) {
  if (!document.querySelector("main[data-live]")) return;
  setTimeout(refresh, Math.max(SHORTEST_PAUSE_MS, Math.min(5 * tookMs, 60000)));
}

refreshAfter(0);
