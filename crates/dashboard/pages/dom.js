// Describing a page, and changing the document only where it differs, so that focus, selection and
// what is being typed outlast a refresh. Text is only ever set as text.

/**
 * @typedef {Record<string, string | number | undefined>} Style
 * @typedef {{ key?: string | number, style?: Style, [name: string]: unknown }} Props
 * @typedef {{ tag: string, props: Props, children: (Part | string)[] }} Part
 * @typedef {{ length: number, [index: number]: Child }} Children
 * @typedef {Part | Children | string | number | boolean | null | undefined} Child
 */

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Part>} */
const shown = new WeakMap();

/**
 * `tag` may have classes, as in `span.chip`. A prop that is false or missing is left out.
 * @param {string} tag
 * @param {Props | null} [props]
 * @param {Child[]} children
 * @returns {Part}
 */
export function h(tag, props, ...children) {
  const [name = tag, ...classes] = tag.split(".");
  const all = [...classes, props?.class].filter(Boolean).join(" ");
  return { tag: name, props: { ...props, class: all || null }, children: flatten(children) };
}

/**
 * @param {Child} child
 * @returns {(Part | string)[]}
 */
function flatten(child) {
  if (child === null || child === undefined || child === "" || typeof child === "boolean")
    return [];
  if (typeof child !== "object") return [String(child)];
  return "tag" in child ? [child] : Array.from(child).flatMap(flatten);
}

/**
 * @param {Element} parent
 * @param {Child} content
 */
export function render(parent, content) {
  const parts = flatten(content);
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const name = identity(shown.get(node) ?? (node instanceof Text ? "" : h("unknown")));
    spare.get(name)?.push(node) ?? spare.set(name, [node]);
  }
  const nodes = parts.map((part) =>
    update(spare.get(identity(part))?.pop() ?? create(parent, part), part),
  );
  // First, so that no node that stays has to move, which would take its focus.
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Part | string} part */
function identity(part) {
  return typeof part === "string" ? "" : `${part.tag} ${part.props.key ?? ""}`;
}

/**
 * @param {Element} parent
 * @param {Part | string} part
 * @returns {ChildNode}
 */
function create(parent, part) {
  if (typeof part === "string") return new Text();
  const isDrawn = part.tag === "svg" || parent.namespaceURI === SVG;
  return isDrawn ? document.createElementNS(SVG, part.tag) : document.createElement(part.tag);
}

/**
 * @param {ChildNode} node
 * @param {Part | string} part
 */
function update(node, part) {
  if (typeof part === "string") {
    if (node.nodeValue !== part) node.nodeValue = part;
    return node;
  }
  const element = /** @type {HTMLElement} */ (node);
  const old = shown.get(node)?.props ?? {};
  // A custom element fills itself.
  if (!part.tag.includes("-")) render(element, part.children);
  for (const name in { ...old, ...part.props }) {
    // The user changes a value too.
    if (name === "value" || (name !== "key" && old[name] !== part.props[name]))
      set(element, name, part.props[name], old.style);
  }
  shown.set(node, part);
  return node;
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {unknown} value
 * @param {Style} [oldStyle]
 */
function set(element, name, value, oldStyle = {}) {
  if (name === "style") {
    // The pages' policy forbids the attribute.
    const style = /** @type {Style} */ (value ?? {});
    for (const key in { ...oldStyle, ...style }) {
      if (style[key] !== oldStyle[key]) element.style.setProperty(key, String(style[key] ?? ""));
    }
  } else if (name === "value") {
    if (element !== document.activeElement) Object.assign(element, { value: value ?? "" });
  } else if (name.startsWith("on")) {
    Object.assign(element, { [name]: value });
  } else if (value === false || value === null || value === undefined) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : String(value));
  }
}
