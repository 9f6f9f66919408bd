// Building an order by hand. Blocks are ranges of ranks, where 0 is the easiest sample's; see charts/pictures.py.

const BLOCK_COLOURS = ["#56B4E9", "#E69F00", "#CC79A7", "#009E73", "#F0E442", "#9488EE", "#D55E00", "#8A8F98"];
const MOST_SINGLES = 60;
const ARROWS = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -1, ArrowDown: 1 };

const byScore = (view) => view.ranges.toSorted(([one], [other]) => one - other);
const numberOf = (view, rank) => byScore(view).findIndex(([, stop]) => rank < stop);
const letterOf = (view, rank) => String.fromCharCode(65 + numberOf(view, rank));
const colourOf = (view, rank) => BLOCK_COLOURS[numberOf(view, rank) % BLOCK_COLOURS.length];
const clamped = (value, low, high) => Math.min(Math.max(value, low), high);

// Ranks, first visited first.
function sequence(view) {
  const singles = new Set([...view.front, ...view.back]);
  const inBlocks = view.ranges.flatMap(([start, stop]) => Array.from({ length: stop - start }, (_, index) => start + index));
  return [...view.front, ...inBlocks.filter((rank) => !singles.has(rank)), ...view.back];
}

// Keys come in quick succession, so the page hears of them after a pause.
function commit(view, delay = 0) {
  draw(view);
  clearTimeout(view.pending);
  view.pending = setTimeout(() => {
    const [front, back] = [view.front, view.back].map((ranks) => ranks.map((rank) => view.content.rows[rank]));
    view.pending = null;
    view.sent = JSON.stringify({ ranges: view.ranges, front, back });
    view.tellServer("blocks", { ranges: view.ranges, front, back });
  }, delay);
}

function rankAt(view, clientX) {
  const { left, width } = view.histogram.getBoundingClientRect();
  return view.content.places.filter((place) => place < (clientX - left) / width).length;
}

function addCut(view, rank) {
  const place = view.ranges.findIndex(([start, stop]) => start < rank && rank < stop);
  if (place < 0 || view.ranges.length >= BLOCK_COLOURS.length) return;
  const [start, stop] = view.ranges[place];
  view.ranges.splice(place, 1, [start, rank], [rank, stop]);
  commit(view);
}

function moveCut(view, number, rank) {
  const [left, right] = byScore(view).slice(number, number + 2);
  left[1] = right[0] = clamped(rank, left[0] + 1, right[1] - 1);
}

function removeCut(view, number) {
  const [left, right] = byScore(view).slice(number, number + 2);
  if (!right) return;
  left[1] = right[1];
  view.ranges.splice(view.ranges.indexOf(right), 1);
  commit(view);
}

function moveBlock(view, range, place) {
  view.ranges.splice(clamped(place, 0, view.ranges.length - 1), 0, ...view.ranges.splice(view.ranges.indexOf(range), 1));
}

function moveSample(view, end) {
  [view.front, view.back] = [view.front, view.back].map((ranks) => ranks.filter((rank) => rank !== view.chosen));
  if (end === "front") view.front.unshift(view.chosen);
  if (end === "back") view.back.push(view.chosen);
  commit(view);
}

// Pointer events serve a mouse, a pen and a finger alike.
function draggable(view, handle, move) {
  handle.onpointerdown = (event) => {
    const before = String(view.ranges);
    const follow = ({ clientX }) => (move(clientX), draw(view, false));
    const stop = () => {
      removeEventListener("pointermove", follow);
      ["pointerup", "pointercancel"].forEach((name) => removeEventListener(name, stop));
      view.isDragging = false;
      if (String(view.ranges) !== before) commit(view);
    };
    view.isDragging = true;
    handle.focus();
    event.preventDefault();
    addEventListener("pointermove", follow);
    ["pointerup", "pointercancel"].forEach((name) => addEventListener(name, stop));
  };
}

// Elements are kept from one drawing to the next, so that they keep the focus and the pointer.
function kept(parent, count, make) {
  while (parent.children.length > count) parent.lastChild.remove();
  while (parent.children.length < count) make(parent.children.length);
  return [...parent.children];
}

function drawHistogram(view) {
  const { bins, binCount, places, rows } = view.content;
  const counts = Array.from({ length: binCount }, () => new Map());
  const blocks = byScore(view);
  blocks.forEach(([start, stop]) => bins.slice(start, stop).forEach((bin) => counts[bin].set(start, (counts[bin].get(start) ?? 0) + 1)));
  const tallest = Math.max(...counts.map((byBlock) => [...byBlock.values()].reduce((sum, count) => sum + count, 0)));
  kept(view.bars, binCount, () => element("div", view.bars)).forEach((bar, bin) => {
    bar.replaceChildren();
    for (const [start, count] of counts[bin]) element("span", bar).style = `height: ${(100 * count) / tallest}%; background: ${colourOf(view, start)}`;
  });
  const make = (number) => {
    const cut = element("div", view.cuts, { role: "slider", tabIndex: 0, ariaValueMin: 1, onfocus: () => (view.latestCut = number) });
    draggable(view, cut, (clientX) => moveCut(view, number, rankAt(view, clientX)));
    cut.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1, ArrowDown: -1, ArrowUp: 1, PageDown: -10, PageUp: 10 }[event.key];
      if (event.key === "Delete") removeCut(view, number);
      if (!step) return;
      event.preventDefault();
      moveCut(view, number, byScore(view)[number][1] + step);
      commit(view, 400);
    };
  };
  kept(view.cuts, blocks.length - 1, make).forEach((cut, number) => {
    const rank = blocks[number][1];
    const ariaLabel = `Cut between ${letterOf(view, rank - 1)} and ${letterOf(view, rank)}`;
    Object.assign(cut, { ariaLabel, ariaValueNow: rank, ariaValueMax: rows.length - 1, ariaValueText: `after ${rank} samples` });
    cut.style.left = `${50 * (places[rank - 1] + places[rank])}%`;
  });
}

function drawBlocks(view) {
  const make = (number) => {
    const block = element("button", view.blocks, { type: "button" });
    const range = () => byScore(view)[number];
    draggable(view, block, (clientX) => {
      const middles = [...view.blocks.children].filter((other) => other !== block).map((other) => other.getBoundingClientRect());
      moveBlock(view, range(), middles.filter(({ left, width }) => left + width / 2 < clientX).length);
    });
    block.onkeydown = (event) => {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      moveBlock(view, range(), view.ranges.indexOf(range()) + ARROWS[event.key]);
      commit(view, 400);
    };
  };
  kept(view.blocks, view.ranges.length, make).forEach((block, number) => {
    const range = byScore(view)[number];
    const [name, size, place] = [letterOf(view, range[0]), range[1] - range[0], view.ranges.indexOf(range)];
    block.textContent = `${name} · ${size}`;
    block.ariaLabel = `Block ${name}, ${size} samples, place ${place + 1} of ${view.ranges.length}. Arrow keys move it.`;
    block.style = `order: ${place}; flex-grow: ${size}; background: ${colourOf(view, range[0])}`;
  });
}

function drawStrip(view, ranks) {
  const [width, height] = [view.strip.clientWidth, view.strip.clientHeight];
  Object.assign(view.strip, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = view.strip.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const colours = byScore(view).flatMap(([start, stop]) => Array(stop - start).fill(colourOf(view, start)));
  ranks.forEach((rank, place) => {
    pen.fillStyle = colours[rank];
    pen.fillRect(((width - 4) * place) / ranks.length, (height - 4) * (1 - view.content.places[rank]), 4, 4);
  });
}

function drawPictures(view, ranks) {
  const { pictured, rows, sheet, across, texts } = view.content;
  view.pictures.classList.toggle("texts", texts.length > 0);
  const shown = ranks.filter((rank) => pictured.includes(rank));
  const choose = (rank) => ((view.chosen = rank), draw(view), view.pictures.children[pictured.indexOf(rank)].focus());
  view.pictures.style.setProperty("--sheet", sheet ? `url("${sheet}")` : "none");
  kept(view.pictures, pictured.length, () => element("button", view.pictures, { type: "button" })).forEach((picture, tile) => {
    const [rank, place] = [pictured[tile], shown.indexOf(pictured[tile])];
    const isSingle = view.front.includes(rank) || view.back.includes(rank);
    const offset = `calc(${-(tile % across)} * var(--side)) calc(${-Math.floor(tile / across)} * var(--side))`;
    picture.style = `order: ${place}; background-size: calc(${across} * var(--side)) auto; background-position: ${offset}; border-color: ${isSingle ? "#C026D3" : colourOf(view, rank)}`;
    picture.title = picture.ariaLabel = `Sample ${rows[rank]}, place ${ranks.indexOf(rank) + 1}` + (texts.length ? `: ${texts[tile]}` : "");
    picture.textContent = texts[tile] ?? "";
    Object.assign(picture, { ariaPressed: rank === view.chosen, tabIndex: rank === (view.chosen ?? shown[0]) ? 0 : -1, onclick: () => choose(rank) });
    picture.onkeydown = (event) => ARROWS[event.key] && (event.preventDefault(), choose(shown[place + ARROWS[event.key]] ?? rank));
  });
  const isSingle = view.front.includes(view.chosen) || view.back.includes(view.chosen);
  const mayMove = view.chosen !== undefined && (isSingle || view.front.length + view.back.length < MOST_SINGLES);
  view.moves.forEach((button, index) => (button.disabled = index < 2 ? !mayMove : !isSingle));
}

function draw(view, withPictures = true) {
  const ranks = sequence(view);
  drawHistogram(view);
  drawBlocks(view);
  drawStrip(view, ranks);
  if (withPictures) drawPictures(view, ranks);
  [view.add.disabled, view.remove.disabled] = [view.ranges.length >= BLOCK_COLOURS.length, view.ranges.length < 2];
}

function create(parent) {
  const view = { root: element("div", parent, { className: "builder" }) };
  const part = (textContent) => {
    const section = element("section", view.root);
    const heading = element("header", section);
    element("b", heading, { textContent });
    return [section, (label, onclick) => element("button", heading, { type: "button", textContent: label, onclick })];
  };
  const [cutting, cutButton] = part("1. Cut the scores into blocks");
  view.add = cutButton("Add a cut", () => {
    const [start, stop] = view.ranges.reduce((one, other) => (other[1] - other[0] > one[1] - one[0] ? other : one));
    addCut(view, (start + stop) >> 1);
  });
  view.remove = cutButton("Remove a cut", () => removeCut(view, Math.min(view.latestCut ?? Infinity, view.ranges.length - 2)));
  view.histogram = element("div", cutting, { className: "histogram" });
  view.bars = element("div", view.histogram, { className: "bars" });
  // Not on a click, which a browser swallows just after a finger's flick.
  view.bars.onpointerup = ({ button, clientX }) => button === 0 && !view.isDragging && addCut(view, rankAt(view, clientX));
  view.cuts = element("div", view.histogram, { className: "cuts" });
  view.axis = element("small", cutting);

  const [ordering] = part("2. Drag the blocks into sequence");
  view.blocks = element("div", ordering, { className: "blocks" });
  view.strip = element("canvas", ordering, { role: "img", ariaLabel: "Difficulty against place in the order" });
  element("small", ordering, { textContent: "Each dot is a sample, from the first to the last. Up is harder." });

  const [choosing, moveButton] = part("3. Choose a sample, and move it");
  view.moves = [["To the front", "front"], ["To the back", "back"], ["Into its block"]].map(([label, end]) => moveButton(label, () => moveSample(view, end)));
  view.pictures = element("div", choosing, { className: "samples" });
  new ResizeObserver(() => view.content && drawStrip(view, sequence(view))).observe(view.strip);
  return view;
}

export default function ({ data, parentElement, setTriggerValue }) {
  const view = (parentElement.explorerBuilder ??= create(parentElement));
  view.tellServer = setTriggerValue;
  receive(view, data, (content) => {
    const isSameSet = content.id === view.content?.id;
    view.content = content;
    view.axis.textContent = `Easy → hard, by ${content.axis}`;
    if (JSON.stringify(content.blocks) === view.sent) view.sent = null;
    // The page may be answering an edit that later ones have overtaken.
    if (!(isSameSet && (view.pending || view.isDragging || view.sent))) {
      const ranksOf = (rows) => rows.map((row) => content.rows.indexOf(row)).filter((rank) => rank >= 0);
      const { ranges, front, back } = structuredClone(content.blocks);
      Object.assign(view, { ranges, front: ranksOf(front), back: ranksOf(back), chosen: isSameSet ? view.chosen : undefined });
    }
    draw(view);
  });
}
