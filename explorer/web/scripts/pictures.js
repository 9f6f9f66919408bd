// Walls, maps and chosen samples, under one player and one selection.

const MOST_CARDS = 12;

function svg(tag, parent, attributes) {
  const made = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  return made;
}

// A sample's margin in the unlearned and in the retrained reference models, and in the run's own model.
function distributions(parent, { label, colour, exposure }, tile) {
  const fits = ["retrained", "unlearned"].map((group) => [exposure[`${group}_mean`][tile], exposure[`${group}_deviation`][tile]]);
  const own = exposure.margins[tile];
  const ends = [own, ...fits.flatMap(([mean, deviation]) => [mean - 3 * deviation, mean + 3 * deviation])];
  const [low, high, narrowest] = [Math.min(...ends), Math.max(...ends), Math.min(...fits.map(([, deviation]) => deviation))];
  const across = (margin) => (200 * (margin - low)) / (high - low);
  const figure = element("div", parent, { className: "fits" });
  element("div", figure, { textContent: `${label}: AUC ${exposure.auc[tile].toFixed(2)}, margin ${own.toFixed(1)}` });
  const chart = svg("svg", figure, { viewBox: "-22 -2 228 56", role: "img", "aria-label": "Its margin in unlearned and retrained models" });
  fits.forEach(([mean, deviation], index) => {
    const steps = Array.from({ length: 41 }, (_, step) => (step - 20) * 0.15);
    const points = steps.map((z) => [across(mean + z * deviation), 40 - ((38 * narrowest) / deviation) * Math.exp((-z * z) / 2)]);
    const ink = index ? colour : "#CC79A7";
    svg("polyline", chart, { points, stroke: ink, fill: ink, "fill-opacity": index ? 0.3 : 0.1, "stroke-dasharray": index ? "none" : "3 2" });
  });
  svg("path", chart, { d: `M0 40H200M${across(own)} 0V44`, stroke: "currentColor" });
  [low, high].forEach((margin) => (svg("text", chart, { x: across(margin), y: 52 }).textContent = margin.toFixed(1)));
}

// A sample, and the probability of its true class along each run. A dot marks its first visit.
function card(parent, scene, runs, tile, step) {
  const root = element("div", parent, { className: "card" });
  paint(surface(element("canvas", root), 56, 56), scene, tile, 0, 0, 56);
  const facts = [scene.files[tile], scene.scores[tile] && `score ${scene.scores[tile]}`].filter(Boolean);
  element("b", element("div", root), { textContent: `Sample ${scene.samples[tile]}` }).after(...facts.map((fact) => ` · ${fact}`));
  if (runs[0].exposure) return runs.forEach((run) => distributions(root, run, tile));
  const chart = svg("svg", root, { viewBox: "-24 -6 230 72", role: "img", "aria-label": "The probability of its true class" });
  svg("path", chart, { d: "M0 0V60H200", stroke: "#8A8F98", fill: "none" });
  [100, 0].forEach((percent) => (svg("text", chart, { x: -3, y: 63 - 0.6 * percent }).textContent = percent));
  const last = Math.max(1, ...runs.map((run) => run.steps.at(-1)));
  const legend = element("ul", root);
  for (const run of runs) {
    const true_class_probability = (frame) => run.true_class_probability[frame * scene.samples.length + tile];
    const points = run.steps.map((at, frame) => [(200 * at) / last, 60 - 0.6 * true_class_probability(frame)]);
    const pen = { stroke: run.colour, fill: "none", "stroke-width": 2, "stroke-dasharray": run.dashes };
    svg("polyline", chart, { points, ...pen });
    const [cx, cy] = points[run.steps.findIndex((at) => at >= run.visited[tile])] ?? [];
    if (cx !== undefined) svg("circle", chart, { cx, cy, r: 3.5, fill: run.colour });
    const entry = element("li", legend);
    svg("path", svg("svg", entry, { viewBox: "0 0 24 8", width: 24 }), { d: "M0 4H24", ...pen });
    const now = state(scene, run, step);
    entry.append(` ${run.label}: called ${scene.classes[now.called[tile]]}, ${true_class_probability(latest(run.steps, step))}% for its own class`);
  }
}

function drawBars(view, scene) {
  if (view.barsOf !== scene.key) {
    view.barsOf = scene.key;
    view.bars.replaceChildren();
    const counts = scene.ranges.map((_, bin) => scene.bins.filter((own) => own === bin).length);
    scene.ranges.forEach((range, bin) => {
      const name = `Scores ${range}: ${counts[bin]} samples`;
      const bar = element("button", view.bars, { type: "button", title: name, ariaLabel: name, disabled: !counts[bin] });
      element("span", bar).style.height = `${(100 * counts[bin]) / Math.max(...counts)}%`;
      bar.onclick = () => view.selectBin(bin);
    });
    view.bars.parentElement.hidden = !scene.ranges.length;
  }
  const chosen = new Set(view.selected.map((tile) => scene.bins[tile]));
  [...view.bars.children].forEach((bar, bin) => (bar.ariaPressed = chosen.has(bin)));
}

function panels(kept, count, make) {
  while (kept.length > count) kept.pop().figure.remove();
  while (kept.length < count) kept.push(make());
  return kept;
}

// The chosen pictures are in the page's link, or in its report, as rows of the training split.
function linkedSamples() {
  return (document.documentElement.dataset.picture ?? new URLSearchParams(location.search).get("picture") ?? "").split(",");
}

function linkedTiles(scene) {
  return linkedSamples().map((sample) => scene.samples.map(String).indexOf(sample)).filter((tile) => tile >= 0);
}

function draw(view) {
  if (view.answerWall?.text) return view.answerWall.draw(view.player.step), announce("step", view.player.step);
  const scene = window.explorerScenes?.[view.content?.scene];
  if (!scene || (view.fedBy && !view.inView)) return;
  view.selected ??= linkedTiles(scene);
  const [{ runs, retrained, extent }, { step }, { selected }] = [view.content, view.player, view];
  panels(view.walls, runs.length, () => new Wall(view.wallGrid, view.select)).forEach((wall, index) => wall.draw(scene, runs[index], step, selected));
  const mapped = extent ? [...runs, ...(retrained ? [retrained] : [])] : [];
  panels(view.maps, mapped.length, () => new FeatureMap(view.mapGrid, view.select)).forEach((map, index) => map.draw(scene, mapped[index], step, selected, extent));
  drawBars(view, scene);
  view.cards.replaceChildren();
  selected.slice(0, MOST_CARDS).forEach((tile) => card(view.cards, scene, runs, tile, step));
  if (selected.length > MOST_CARDS) element("p", view.cards, { textContent: `And ${selected.length - MOST_CARDS} more, marked on the walls.` });
  announce("step", step);
}

function create(parent) {
  const root = element("div", parent, { className: "pictures" });
  const view = { root, walls: [], maps: [], player: new Player(root, () => draw(view)) };
  view.answerWall = new AnswerWall(root, (samples) => (draw(view), view.tellServer?.("picture", { samples })));
  view.ofImages = element("div", root);
  view.wallGrid = element("div", view.ofImages, { className: "panels walls" });
  const scores = element("div", view.ofImages, { className: "scores", hidden: true });
  element("span", scores, { textContent: "Choose a picture, or a bar of scores (easy → hard):" });
  view.bars = element("div", scores);
  view.cards = element("div", view.ofImages, { className: "cards" });
  view.mapGrid = element("div", view.ofImages, { className: "panels maps" });
  view.caption = element("p", root, { className: "notes" });
  view.select = (tiles) => {
    view.selected = String(tiles) === String(view.selected) ? [] : tiles;
    draw(view);
    view.tellServer?.("picture", { samples: view.selected.map((tile) => explorerScenes[view.content.scene].samples[tile]) });
  };
  view.selectBin = (bin) => view.select(explorerScenes[view.content.scene].bins.flatMap((own, tile) => (own === bin ? [tile] : [])));
  listen(root, "scene", () => draw(view));
  listen(root, "bin", view.selectBin);
  new ResizeObserver(() => view.width !== (view.width = root.clientWidth) && requestAnimationFrame(() => draw(view))).observe(root);
  new IntersectionObserver((entries) => (view.inView = entries.at(-1).isIntersecting) && view.fedBy && draw(view)).observe(root);
  return view;
}

function take(view, packed) {
  [view.root.hidden, view.ofImages.hidden] = [!packed.runs && !packed.text, !packed.runs];
  view.answerWall.load(packed.text);
  if (view.root.hidden) return;
  const runs = packed.runs?.map((run) => ({
    ...run,
    predicted: decoded(run.predicted, Uint16Array),
    true_class_probability: decoded(run.true_class_probability, Uint8Array),
    visited: run.visited.map((step) => step ?? Infinity),
  }));
  if (packed.scene !== view.content?.scene) view.selected = null;
  view.content = { ...packed, runs };
  view.caption.textContent = packed.caption;
  view.player.load(packed.steps, packed.revision, packed.autoplay);
}

export default function ({ data, parentElement, setTriggerValue }) {
  const view = (parentElement.explorerPictures ??= create(parentElement));
  view.tellServer = setTriggerValue;
  receive(view, data, (content) => take(view, content));
}
