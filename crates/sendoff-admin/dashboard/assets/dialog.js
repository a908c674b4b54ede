/** @import { Child } from "./dom.js" */

import { Problem } from "./api.js";
import { h, patch } from "./dom.js";
import { capital, sentence } from "./format.js";
import { buttons } from "./components.js";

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
   * @param {{ dismissLabel?: string, dismiss?: () => void, proceed?: Child }} [choices]
   *   `dismiss` runs when the user presses Escape or the button labelled `dismissLabel`
   */
  show(title, body, { dismissLabel = "Close", dismiss = this.#close, proceed } = {}) {
    if (!this.open) return;
    this.#dismiss = dismiss;
    const out = h("button.out", { onclick: dismiss }, dismissLabel);
    const question = h("h2", { id: "question", "aria-live": "polite" }, title);
    patch(this.#element, question, h("div.body", {}, body), buttons(out, proceed));
    // The harmless button has the focus, so that an accidental Enter changes nothing.
    if (!document.activeElement?.matches("dialog button")) {
      /** @type {HTMLElement} */ (this.#element.querySelector(".out")).focus();
    }
  }

  /**
   * Asks for confirmation, and then makes a change that is a single request.
   * @param {"pause" | "resume"} verb
   * @param {string} subject
   * @param {Child} summary
   * @param {() => Promise<unknown>} send
   */
  async confirmAndSend(verb, subject, summary, send) {
    if (!(await this.ask(`${capital(verb)} ${subject}?`, summary, capital(verb)))) return;
    const isSent = h("p", {}, "The request has been sent. Closing this dialog does not cancel it.");
    this.show(`${capital(verb.slice(0, -1))}ing ${subject}…`, isSent);
    try {
      await send();
      this.show(`${capital(verb)}d ${subject}`, null);
    } catch (error) {
      const isUnknown = error instanceof Problem && error.status === 0;
      const title = isUnknown
        ? `Check whether ${subject} was ${verb}d`
        : `Could not ${verb} ${subject}`;
      this.show(title, h("p", {}, sentence(error)));
    }
  }

  /**
   * Resolves to true if the user confirms, and to false if the dialog is closed.
   * @param {string} title
   * @param {Child} body
   * @param {string} label of the confirming button
   * @returns {Promise<boolean>}
   */
  ask(title, body, label) {
    return new Promise((resolve) => {
      if (!this.open) return resolve(false);
      this.#element.addEventListener("close", () => resolve(false));
      const proceed = h("button.primary", { onclick: () => resolve(true) }, label);
      this.show(title, body, { dismissLabel: "Cancel", proceed });
    });
  }
}
