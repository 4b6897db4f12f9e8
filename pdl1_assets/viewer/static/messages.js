// The status message above the image.

const element = document.getElementById("message");
let timer;

export function showMessage(text, { seconds = 0, failed = false } = {}) {
  clearTimeout(timer);
  element.textContent = text;
  element.hidden = !text;
  element.classList.toggle("failed", failed);
  if (seconds) timer = setTimeout(() => showMessage(""), seconds * 1000);
}
