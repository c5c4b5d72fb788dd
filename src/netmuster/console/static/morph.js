// Makes one element like another by changing only what differs. What the reader has done to a node stays with it:
// the focus, a selection, typed text, an opened <details>, and scrolling.

const keyOf = (node) => `${node.nodeName} ${node.id || node.getAttribute?.("href") || ""}`;

export function morph(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.data = wanted.data;
    return;
  }
  copyAttributes(shown, wanted);
  const spare = new Map();
  for (const node of [...shown.childNodes].reverse()) {
    if (!spare.has(keyOf(node))) spare.set(keyOf(node), []);
    spare.get(keyOf(node)).push(node);
  }
  const children = [...wanted.childNodes].map((node) => {
    const twin = spare.get(keyOf(node))?.pop();
    if (twin) morph(twin, node);
    return twin ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  arrange(shown, children);
}

function copyAttributes(shown, wanted) {
  for (const { name } of [...shown.attributes]) {
    if (!wanted.hasAttribute(name) && name !== "open") shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value && name !== "open") shown.setAttribute(name, value);
  }
}

// A node that is moved loses the focus and the selection, so the others move around it.
function arrange(parent, children) {
  const inUse = [document.activeElement, getSelection().anchorNode];
  let next = parent.firstChild;
  for (const node of children) {
    const isAhead = () => next && next.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (node === next || (node.parentNode === parent && inUse.some((it) => node.contains(it)) && isAhead())) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}
