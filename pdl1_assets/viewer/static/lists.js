// A list's filters, and its order, which the slide page's Previous and Next follow.

document.querySelector(".search select")?.addEventListener("change", ({ target }) => target.form.submit());

const links = document.querySelectorAll(".slides a.name:not([data-is-read])");
sessionStorage.setItem(`order ${document.body.dataset.blindRound}`, JSON.stringify([...links].map((link) => link.pathname)));
