// The slide page's side panel, and its sign, override and hold forms.

import { postJson, sendRequest } from "./requests.js";

const HTTP_CONFLICT = 409;

function createErrorElement(message) {
  return Object.assign(document.createElement("p"), { className: "problem", role: "alert", textContent: message });
}

function showError(form, message) {
  Object.assign(form.querySelector(".problem"), { textContent: message, hidden: false });
}

export class ReviewPanel {
  #version;

  /** `onRefresh` is awaited with each response of the `review` endpoint. */
  constructor(element, onRefresh) {
    this.element = element;
    this.onRefresh = onRefresh;
    element.addEventListener("submit", (event) => this.#submitForm(event));
    // The name may be entered or changed after the panel was rendered.
    new MutationObserver(() => {
      for (const signer of element.querySelectorAll("[data-signer]")) signer.textContent = document.body.dataset.name;
    }).observe(document.body, { attributeFilter: ["data-name"] });
  }

  post(action, values) {
    return postJson(action, { version: this.#version, ...values });
  }

  async refresh() {
    const { element } = this;
    try {
      const review = await (await sendRequest("review")).json();
      const openStates = [...element.querySelectorAll("details[id]")].map(({ id, open }) => [id, open]);
      this.#version = review.version;
      element.innerHTML = review.panel;
      for (const [id, open] of openStates) document.getElementById(id)?.toggleAttribute("open", open);
      await this.onRefresh(review);
    } catch (error) {
      // A stale score must not stay visible.
      element.replaceChildren(createErrorElement(error.message));
    }
    element.ariaBusy = false;
  }

  async #submitForm(event) {
    event.preventDefault();
    const { target: form, submitter } = event;
    const values = Object.fromEntries(new FormData(form));
    submitter.disabled = true;
    try {
      await this.post(form.dataset.action, values);
      await this.refresh();
    } catch (error) {
      if (error.status === HTTP_CONFLICT) {
        await this.refresh();
        this.#reopenDialog(form.closest("dialog").id, values, error.message);
      } else {
        showError(form, error.message);
        submitter.disabled = false;
      }
    }
  }

  /** Shows the refreshed dialog with the entered `values`, or only `message` if its action no longer applies. */
  #reopenDialog(dialogId, values, message) {
    if (!this.element.querySelector(`[data-opens="${dialogId}"]`)) {
      this.element.prepend(createErrorElement(message));
      return;
    }
    const dialog = document.getElementById(dialogId);
    const form = dialog.querySelector("form");
    for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
    showError(form, message);
    dialog.showModal();
  }
}
