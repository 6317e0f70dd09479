// The server writes all HTML, and escapes the data's text in it. This file sets any other text as textContent.

const find = selector => document.querySelector(selector);
const form = find("#filter"), grid = find("#records"), dialog = find("dialog");
const POLL_MS = 2000, TYPING_MS = 250;

let filter = null;  // of the records that are shown
let nextStart = null;  // of the screen after them
let nextScreen = null;  // the request for it, while that is under way
let enlarged = null;  // { number, tile }, where the tile may not be on the page
let lastMarked = null;
let saved = Promise.resolve();  // marks are sent one by one, in order
let pollTimer, typingTimer;

async function ask(path, options) {
  let response;
  try {
    response = await fetch(`/${document.body.dataset.version}/${path}`, options);
  } catch {
    throw new Error("The viewer has stopped: run packline view again.");
  }
  if (response.status === 409) {  // after a repack, a record's number means another record
    setAddress(readForm());
    location.reload();
  }
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function showError(error) {
  find("#error").textContent = error?.message ?? "";
  find("#error").hidden = !error;
}
addEventListener("unhandledrejection", event => {
  event.preventDefault();
  showError(event.reason);
});

// The filter and the address

function readForm() {
  return new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
}

function setAddress(query, method = "replaceState") {
  history[method](null, "", query.size ? `?${query}` : "/");
}

async function followAddress() {
  const query = new URLSearchParams(location.search);
  for (const control of form.querySelectorAll("[name]")) control.value = query.get(control.name) ?? "";
  const number = query.get("open");
  query.delete("open");
  if (dialog.open) dialog.close();
  await showRecords(query);
  if (number) await enlarge(Number(number), grid.querySelector(`[data-number="${Number(number)}"]`));
}

function applyFilter() {
  clearTimeout(typingTimer);
  const query = readForm();
  if (`${query}` === `${filter}`) return;
  setAddress(query, "pushState");
  showRecords(query);
}

form.addEventListener("input", event => {
  if (event.target.name !== "start") form.elements.start.value = "";
  clearTimeout(typingTimer);
  typingTimer = setTimeout(applyFilter, event.target.matches("select") ? 0 : TYPING_MS);
});
form.addEventListener("reset", () => setTimeout(applyFilter));
addEventListener("popstate", followAddress);

async function showClasses() {
  const { counts, is_final } = await ask("classes");
  const select = form.elements.class, options = new Map([...select.options].map(one => [one.value, one]));
  counts.sort(([one], [other]) => one.localeCompare(other, undefined, { numeric: true }));
  for (const [name, count] of counts) {
    const option = options.get(name) ?? select.appendChild(new Option("", name));
    option.textContent = `${name} (${count.toLocaleString("en")})`;
  }
  if (!is_final) setTimeout(showClasses, POLL_MS);
}

// The grid

async function showRecords(query, isPoll = false) {
  clearTimeout(pollTimer);
  [filter, nextStart, nextScreen] = [query, null, null];
  grid.ariaBusy = !isPoll;
  if (!isPoll) find("#status").textContent = "Looking…";
  let screen = { html: "", status: "", next: null, is_final: true }, failure = null;
  try {
    screen = await ask(`records?${query}`);
  } catch (error) {
    failure = error;
  }
  if (filter !== query) return;
  showError(failure);
  find("#status").textContent = screen.status;
  grid.ariaBusy = false;
  grid.innerHTML = screen.html;
  nextStart = screen.next;
  if (!screen.is_final) pollTimer = setTimeout(() => poll(query), POLL_MS);
  watchEnd();
}

// More records may match while pictures are measured. They must not move under someone who is looking.
function poll(query) {
  const isLooking = dialog.open || scrollY > 0 || grid.contains(document.activeElement);
  if (isLooking) pollTimer = setTimeout(() => poll(query), POLL_MS);
  else showRecords(query, true);
}

function showMore() {
  const own = filter, query = new URLSearchParams(filter);
  query.set("start", nextStart);
  nextScreen ??= nextStart && ask(`records?${query}`).then(screen => {
    if (filter !== own) return;
    grid.insertAdjacentHTML("beforeend", screen.html);
    [nextStart, nextScreen] = [screen.next, null];
    watchEnd();
  });
  return nextScreen;
}

const endWatcher = new IntersectionObserver(([end]) => end.isIntersecting && showMore(), { rootMargin: "800px" });
function watchEnd() {  // anew, so that it fires again if the end is still in sight
  endWatcher.disconnect();
  endWatcher.observe(find("#end"));
}

async function findTile(tile, step) {
  const place = [...grid.children].indexOf(tile) + step;
  if (place >= grid.children.length) await showMore();
  return grid.children[place];
}

grid.addEventListener("click", event => {
  const tile = event.target.closest(".tile");
  if (event.target.closest(".open")) enlarge(Number(tile.dataset.number), tile);
  if (!event.target.matches("input")) return;
  const tiles = [...grid.children], from = event.shiftKey && tiles.includes(lastMarked) ? lastMarked : tile;
  const ends = [tiles.indexOf(from), tiles.indexOf(tile)].sort((one, other) => one - other);
  mark(tiles.slice(ends[0], ends[1] + 1).map(one => Number(one.dataset.number)), event.target.checked);
  lastMarked = tile;
});

// Marks

function showMarked(numbers, isMarked) {
  for (const number of numbers) {
    for (const box of grid.querySelectorAll(`[data-number="${number}"] input`)) box.checked = isMarked;
    if (number === enlarged?.number) find("#mark").checked = isMarked;
  }
}

function mark(numbers, isMarked) {
  showMarked(numbers, isMarked);
  const body = JSON.stringify({ records: numbers, marked: isMarked });
  saved = saved.then(() => ask("marks", { method: "POST", body })).then(
    () => { showError(null); showMarks(); },
    error => { showMarked(numbers, !isMarked); showError(error); },
  );
}

async function showMarks() {
  const after = saved, marks = await ask("marks");
  if (after !== saved) return;  // a later change asks again
  find("#marks").hidden = !marks.count;
  find("#count").textContent = `${marks.count.toLocaleString("en")} marked`;
  find("#file").textContent = marks.file;
  find("#command").textContent = marks.commands.join("\n");
}
find("#copy").addEventListener("click", () => navigator.clipboard.writeText(find("#command").textContent));

// One record, enlarged

async function enlarge(number, tile) {
  const own = enlarged = { number, tile };
  await saved;
  const record = await ask(`records/${number}`);
  if (enlarged !== own) return;
  find("#title").textContent = record.name;
  find("#record").innerHTML = record.html;
  find("#mark").checked = record.is_marked;
  own.isShown = true;
  setAddress(new URLSearchParams([...filter, ["open", number]]));
  if (!dialog.open) dialog.showModal();
}

async function enlargeNeighbour(step) {
  const tile = await findTile(enlarged.tile, step);
  if (tile) await enlarge(Number(tile.dataset.number), tile);
}

dialog.addEventListener("close", () => {
  if (dialog.open) return;
  enlarged?.tile?.querySelector(".open").focus();
  enlarged = null;
  setAddress(filter);
});
dialog.addEventListener("click", event => event.target === dialog && dialog.close());
find("#close").addEventListener("click", () => dialog.close());
find("#previous").addEventListener("click", () => enlargeNeighbour(-1));
find("#next").addEventListener("click", () => enlargeNeighbour(1));
find("#mark").addEventListener("click", event => {
  if (enlarged.isShown) mark([enlarged.number], event.target.checked);
  else event.preventDefault();  // the picture in sight is not yet the one that would be marked
});

// The keyboard

addEventListener("keydown", async event => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (form.contains(event.target)) return event.key === "Enter" && event.target.matches("input") && applyFilter();
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  const isMark = ["x", "X", "Delete"].includes(event.key), tile = event.target.closest(".tile");
  if (dialog.open) {
    if (isMark) find("#mark").click();
    else if (event.key === "ArrowLeft" || event.key === "ArrowRight") enlargeNeighbour(step);
  } else if (event.key === "/") {
    event.preventDefault();
    form.elements.text.focus();
  } else if (isMark) {
    tile?.querySelector("input").click();
  } else if (step && (tile || event.target === grid || event.key === "ArrowRight" && event.target === document.body)) {
    event.preventDefault();
    (tile ? await findTile(tile, step) : grid.firstElementChild)?.querySelector(".open").focus();
  }
});
find(".skip").addEventListener("click", event => {
  event.preventDefault();
  (grid.querySelector(".open") ?? grid).focus();
});

// A repack is mostly run in another window.
addEventListener("focus", showMarks);

await followAddress();
showMarks();
showClasses();
