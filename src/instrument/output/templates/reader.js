"use strict";
const byId = (id) => document.getElementById(id);
const settings = byId("reading").dataset;
const choices = [...byId("choices").children];
const regions = [...byId("regions").children];
const codes = regions.map((button) => button.dataset.code);
const picture = byId("picture");

// Each answer has a key of its own in the browser's storage, so that two open tabs cannot undo each other's work.
const unsaved = new Map();

function read(code, column) {
  const key = `${settings.store}/${code}/${column}`;
  try {
    return unsaved.get(key) ?? localStorage.getItem(key) ?? "";
  } catch {
    return "";
  }
}

function write(code, column, text) {
  const key = `${settings.store}/${code}/${column}`;
  try {
    localStorage.setItem(key, text);
    unsaved.delete(key);
  } catch {
    unsaved.set(key, text);
    byId("unsaved").hidden = false;
  }
}

let current = Math.max(0, codes.findIndex((code) => !read(code, "label")));

function show(index) {
  current = Math.min(Math.max(index, 0), codes.length - 1);
  const code = codes[current];
  const labels = codes.map((each) => read(each, "label"));
  const answered = labels.filter(Boolean).length;
  picture.src = `regions/${code}.png`;
  picture.alt = `Region ${code}`;
  byId("place").textContent = `Region ${current + 1} of ${codes.length}: ${code}`;
  byId("comment").value = read(code, "comment");
  byId("progress").textContent =
    answered === codes.length
      ? `All ${answered} are answered. Download the answers, and send the file back.`
      : `${answered} of ${codes.length} are answered.`;
  for (const choice of choices) {
    choice.setAttribute("aria-pressed", choice.dataset.label === labels[current]);
  }
  regions.forEach((button, at) => {
    button.classList.toggle("answered", Boolean(labels[at]));
    button.setAttribute("aria-current", at === current);
  });
}

function answer(label) {
  write(codes[current], "label", label);
  show(label ? current + 1 : current);
}

// Fit the picture to its frame, and draw a bar of a round length that is at most a quarter of the frame's width.
function layOut() {
  if (!picture.naturalWidth) return;
  const frame = byId("view").getBoundingClientRect();
  const fitting = Math.min(frame.width / picture.naturalWidth, frame.height / picture.naturalHeight);
  const scale = picture.classList.contains("zoomed") ? Math.max(1, 2 * fitting) : fitting;
  picture.style.width = `${picture.naturalWidth * scale}px`;
  if (!settings.mpp) return;
  const micronsPerPixel = settings.mpp / scale;
  const longest = (frame.width / 4) * micronsPerPixel;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const microns = [5, 2, 1].map((step) => step * decade).find((length) => length <= longest);
  byId("bar").style.width = `${microns / micronsPerPixel}px`;
  byId("length").textContent = `${microns} µm`;
}

function zoom() {
  picture.classList.toggle("zoomed");
  layOut();
}

// A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it as text.
function cell(text) {
  const harmless = /^\s*[=+\-@]/.test(text) && !/^[+-]?\d+(\.\d+)?$/.test(text) ? `'${text}` : text;
  return `"${harmless.replaceAll('"', '""')}"`;
}

function download() {
  const rows = codes.map((code) => [code, read(code, "label"), read(code, "comment")].map(cell).join(","));
  const text = `\ufeffregion,label,comment\n${rows.join("\n")}\n`;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = settings.file;
  link.click();
}

const actions = new Map([
  ["ArrowLeft", () => show(current - 1)],
  ["ArrowRight", () => show(current + 1)],
  ["Delete", () => answer("")],
  ["Backspace", () => answer("")],
  ["+", zoom],
  ...choices.map((choice) => [choice.dataset.key, () => answer(choice.dataset.label)]),
]);

document.addEventListener("keydown", (event) => {
  if (event.target === byId("comment")) {
    if (event.key === "Enter" || event.key === "Escape") event.target.blur();
    return;
  }
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const action = event.shiftKey && key === "d" ? download : actions.get(key);
  if (!action || event.ctrlKey || event.altKey || event.metaKey) return;
  event.preventDefault();
  // A key that is held down would answer regions that the reader has not seen.
  if (!event.repeat || key.startsWith("Arrow")) action();
});
choices.forEach((choice) => choice.addEventListener("click", () => answer(choice.dataset.label)));
regions.forEach((button, at) => button.addEventListener("click", () => show(at)));
byId("comment").addEventListener("input", (event) => write(codes[current], "comment", event.target.value));
byId("back").addEventListener("click", actions.get("ArrowLeft"));
byId("next").addEventListener("click", actions.get("ArrowRight"));
byId("download").addEventListener("click", download);
picture.addEventListener("click", zoom);
picture.addEventListener("load", layOut);
window.addEventListener("resize", layOut);
window.addEventListener("storage", () => show(current));
show(current);
