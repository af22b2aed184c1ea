/** The page's elements. Text from the network goes in as `textContent`, and never as markup. */

export function find<T extends HTMLElement>(id: string, type: new () => T): T {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`The page has no ${type.name} called ${id}.`);
  return element;
}

/** Leaves the element alone if it says that already, which saves a layout in every frame. */
export function write(id: string, text: string): void {
  const element = find(id, HTMLElement);
  if (element.textContent !== text) element.textContent = text;
}

export function show(id: string, shown: boolean): void {
  find(id, HTMLElement).toggleAttribute("hidden", !shown);
}

/** A <bdi>, so that right-to-left text cannot reorder what stands beside it. */
export function label(className: string, text: string): HTMLElement {
  return Object.assign(document.createElement("bdi"), { className, textContent: text });
}
