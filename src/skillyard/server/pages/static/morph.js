// Makes an element like a newer copy of itself, in place, so that focus, scroll, selection and
// typed text survive. Children are matched by id, and otherwise in order.

// These say what the person is doing, and the server does not know of it.
const THEIRS = new Set(["open", "aria-busy", "aria-invalid", "data-settling"]);

// Fires "redrawn" on the document when it is done.
export function morph(node, fresh) {
  morphNode(node, fresh);
  document.dispatchEvent(new Event("redrawn"));
}

function morphNode(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.hasAttribute("data-keep") || node.isEqualNode(fresh)) return;
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (THEIRS.has(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  morphChildren(node, [...fresh.childNodes]);
}

function morphChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, kindOf);
  const pairs = wanted.map((fresh) => [spare.get(kindOf(fresh))?.shift(), fresh]);
  for (const node of [...spare.values()].flat()) node.remove();

  // An element that is moved loses its focus, so the text between elements gives way to them.
  let next = parent.firstChild;
  for (const [node, fresh] of pairs) {
    if (node?.nodeType === Node.ELEMENT_NODE) {
      while (next !== node && next.nodeType !== Node.ELEMENT_NODE) {
        const text = next;
        next = next.nextSibling;
        text.remove();
      }
    }
    if (node && node === next) next = next.nextSibling;
    else parent.insertBefore(node ?? fresh, next);
    if (node) morphNode(node, fresh);
  }
}

function kindOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  // A form's `id` property is its field of that name, if it has one.
  return `${node.nodeName} ${node.getAttribute("id")} ${node.hasAttribute("data-keep")}`;
}
