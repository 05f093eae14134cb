"use strict";
const [search, tag, area, shown, filters] =
  ["search", "tag", "area", "shown", "filters"].map((id) => document.getElementById(id));
const cases = [...document.querySelectorAll(".case")].map((element) => ({
  element,
  tags: element.dataset.tags.split(" "),
  words: [...element.querySelectorAll(".name, .words")]
    .map((part) => part.textContent.toLowerCase())
    .join(" "),
}));

function filter() {
  const wanted = search.value.toLowerCase().split(/\s+/);
  for (const { element, tags, words } of cases) {
    element.hidden = !(
      wanted.every((word) => words.includes(word)) &&
      (!tag.value || tags.includes(tag.value)) &&
      (!area.value || element.parentElement.dataset.area === area.value)
    );
  }
  for (const group of document.querySelectorAll(".area")) {
    group.hidden = !group.querySelector(".case:not([hidden])");
  }
  const count = cases.filter(({ element }) => !element.hidden).length;
  shown.textContent = count === cases.length ? count : `${count} of ${cases.length}`;
}

// A link to a case opens it, even if the filters hide it.
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target?.matches(".case")) return;
  if (target.hidden) {
    search.value = tag.value = area.value = "";
    filter();
  }
  target.open = true;
  target.scrollIntoView();
}

filters.hidden = false;
filters.addEventListener("input", filter);
document.addEventListener("click", (event) => reveal(event.target.closest("a")?.hash ?? ""));
filter();
reveal(location.hash);
