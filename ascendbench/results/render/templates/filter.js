// Shows the rows, charts and problems that hold every word typed.
const box = document.getElementById("filter");
const items = [...document.querySelectorAll(".item")].map((node) => [node, (node.dataset.words ?? node.textContent).toLowerCase()]);
box.hidden = false;
box.addEventListener("input", () => {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const [node, text] of items) node.hidden = !words.every((word) => text.includes(word));
  for (const group of document.querySelectorAll("details.group")) {
    group.hidden = !group.querySelector(".item:not([hidden])");
    group.open = words.length > 0;
  }
});
