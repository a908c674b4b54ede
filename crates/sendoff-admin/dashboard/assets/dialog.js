/** @import { Child } from "./dom.js" */

import { h, patch } from "./dom.js";
import { buttons } from "./parts.js";

/** A modal dialog that goes through the steps of one change. Closing it sends `dialogclosed`. */
export class Dialog {
  #element = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-labelledby": "question" }));
  #close = () => this.#element.close();
  #dismiss = this.#close;

  constructor() {
    this.#element.oncancel = (event) => {
      event.preventDefault();
      this.#dismiss();
    };
    this.#element.onclose = () => {
      this.#element.remove();
      dispatchEvent(new Event("dialogclosed"));
    };
    document.body.append(this.#element);
    this.#element.showModal();
  }

  get open() {
    return this.#element.open;
  }

  /**
   * @param {string} title
   * @param {Child} body
   * @param {{ way?: string, dismiss?: () => void, proceed?: Child }} [choices]
   *   `way` names the way out, and `dismiss` is what that and Escape do
   */
  show(title, body, { way = "Close", dismiss = this.#close, proceed } = {}) {
    this.#dismiss = dismiss;
    const out = h("button.out", { onclick: dismiss }, way);
    const question = h("h2", { id: "question", "aria-live": "polite" }, title);
    patch(this.#element, question, h("div.body", {}, body), buttons(out, proceed));
    // The harmless button has the focus, so that one Enter too many changes nothing.
    if (!document.activeElement?.matches("dialog button")) {
      /** @type {HTMLElement} */ (this.#element.querySelector(".out")).focus();
    }
  }

  /**
   * Waits for the user to go on, or to close the dialog.
   * @param {string} title
   * @param {Child} body
   * @param {string} label of the button that goes on
   * @returns {Promise<boolean>}
   */
  ask(title, body, label) {
    return new Promise((resolve) => {
      this.#element.addEventListener("close", () => resolve(false));
      const proceed = h("button.primary", { onclick: () => resolve(true) }, label);
      this.show(title, body, { way: "Cancel", proceed });
    });
  }
}
