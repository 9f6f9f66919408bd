// One order's wall of pictures, and its map. `scene` is what stays the same; see charts/pictures.py for both.

const LOST = "rgba(255, 221, 120, 0.88)";
const EXPOSED_AUC = 0.75;
const exposedColour = (auc) => `rgba(230, 40, 40, ${1.5 * Math.max(0, auc - 0.5)})`;

function decoded(text, kind) {
  return new kind(Uint8Array.from(atob(text), (character) => character.charCodeAt(0)).buffer);
}

function latest(steps, step) {
  return steps.findLastIndex((at) => at <= step);
}

// A context whose units are CSS pixels.
function surface(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { textAlign: "center", textBaseline: "middle" });
}

function paint(pen, scene, tile, x, y, size) {
  const { sheet, side, across } = scene;
  if (!sheet?.naturalWidth) return Object.assign(pen, { fillStyle: "#59606b" }).fillRect(x, y, size, size);
  pen.imageSmoothingEnabled = size < 4 * side;
  pen.drawImage(sheet, (tile % across) * side, Math.floor(tile / across) * side, side, side, x, y, size, size);
}

// A run as it stood at a step.
function state(scene, run, step) {
  const at = Math.min(step, run.steps.at(-1));
  const frame = latest(run.steps, at);
  const count = scene.samples.length;
  const [start, turns] = run.epochs[Math.max(0, latest(run.epochs.map(([began]) => began + 1), run.steps[frame]))] ?? [0];
  return {
    step: run.steps[frame],
    collapsedTo: run.collapsedTo[frame],
    called: run.predicted.subarray(frame * count, (frame + 1) * count),
    turns: run.turns[turns] ?? [],
    turn: run.steps[frame] - start,
  };
}

class Wall {
  constructor(parent, select) {
    this.figure = element("figure", parent);
    this.title = element("figcaption", this.figure);
    this.canvas = element("canvas", this.figure, { tabIndex: 0, role: "img" });
    this.count = element("output", this.figure, { ariaLive: "off" });
    const under = ({ offsetX, offsetY }) =>
      this.run.order[Math.floor(offsetY / this.cell) * this.columns + Math.min(this.columns - 1, Math.floor(offsetX / this.cell))];
    this.canvas.onclick = (event) => select(under(event) === undefined ? [] : [under(event)]);
    this.canvas.onpointermove = (event) => {
      const tile = under(event);
      this.canvas.title = tile === undefined ? "" : `Sample ${this.scene.samples[tile]}, now called ${this.scene.classes[this.now.called[tile]]}`;
    };
    this.canvas.onkeydown = (event) => {
      const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.columns, ArrowDown: this.columns }[event.key];
      if (event.key === "Escape") select([]);
      if (!move) return;
      event.preventDefault();
      const place = this.run.order.indexOf(this.selected[0]);
      select([this.run.order[place < 0 ? 0 : place + move] ?? this.selected[0]]);
    };
  }

  // The pictures are drawn once; a frame only adds its marks.
  lay(scene, run, width) {
    const count = run.order.length;
    const named = count <= 300 && scene.classes.some((name) => name.length > 2);
    this.columns = Math.max(6, Math.min(Math.ceil(Math.sqrt(count * 1.6)), named ? Math.floor(width / 27) : Infinity));
    this.cell = width / this.columns;
    this.size = this.cell > 9 ? this.cell - 3 : this.cell;
    this.height = Math.ceil(count / this.columns) * this.cell;
    this.pictures = document.createElement("canvas");
    const pen = surface(this.pictures, width, this.height);
    Object.assign(pen, { fillStyle: "#101114" }).fillRect(0, 0, width, this.height);
    run.order.forEach((tile, place) => paint(pen, scene, tile, ...this.corner(place), this.size));
  }

  corner(place) {
    return [(place % this.columns) * this.cell, Math.floor(place / this.columns) * this.cell];
  }

  draw(scene, run, step, selected) {
    const width = this.figure.clientWidth;
    const laid = `${scene.key} ${run.id} ${run.turns.length} ${width} ${scene.sheet?.naturalWidth}`;
    if (!width) return;
    if (laid !== this.laid) this.lay(scene, run, width);
    const now = state(scene, run, step);
    Object.assign(this, { laid, scene, run, now, selected });
    const { size, cell } = this;
    const pen = surface(this.canvas, width, this.height);
    pen.drawImage(this.pictures, 0, 0, width, this.height);
    const chosen = new Set(selected);
    let [wrong, early, cursor] = [0, 0, null];
    run.order.forEach((tile, place) => {
      const [x, y] = this.corner(place);
      if (run.exposure) {
        Object.assign(pen, { fillStyle: exposedColour(run.exposure.auc[tile]) }).fillRect(x, y, size, size);
      } else if (now.called[tile] !== scene.labels[tile]) {
        wrong++;
        early += !(run.visited[tile] <= now.step);
        Object.assign(pen, { fillStyle: LOST }).fillRect(x, y, size, size);
        const name = [...scene.classes[now.called[tile]]].slice(0, Math.max(2, Math.floor(size / 5.6))).join("");
        Object.assign(pen, { fillStyle: "#000", font: `600 ${name.length > 2 ? 10 : size * 0.62}px sans-serif` });
        if (size >= 12) pen.fillText(name, x + size / 2, y + size / 2 + 1, size);
      }
      if (!run.exposure && now.turns[tile] && now.turns[tile] <= now.turn) {
        if (cell > size) Object.assign(pen, { fillStyle: run.colour }).fillRect(x, y + size, cell, 2);
        if (!cursor || now.turns[tile] >= cursor.turn) cursor = { x, y, turn: now.turns[tile] };
      }
      if (chosen.has(tile)) Object.assign(pen, { strokeStyle: "#C026D3", lineWidth: 3 }).strokeRect(x + 1, y + 1, size - 2, size - 2);
    });
    if (cursor) {
      const [x, y] = [cursor.x + cell - 1.5, cursor.y];
      const line = new Path2D(`M0 ${y + cell - 1.5}H${x}V${y - 1.5}H${width}`);
      Object.assign(pen, { strokeStyle: "#fff", lineWidth: 3 }).stroke(line);
    }
    if (now.collapsedTo !== null) {
      Object.assign(pen, { fillStyle: "rgba(60, 60, 66, 0.8)" }).fillRect(0, 0, width, this.height);
      Object.assign(pen, { fillStyle: "#fff", font: "600 16px sans-serif" }).fillText("Collapsed: damage, not forgetting", width / 2, this.height / 2, width - 12);
    }
    this.title.textContent = now.collapsedTo === null ? run.label : `${run.label}: collapsed, retains ${now.collapsedTo}%`;
    this.count.textContent = run.exposure
      ? `${run.exposure.auc.filter((auc) => auc >= EXPOSED_AUC).length} of ${run.order.length} have an AUC of ${EXPOSED_AUC} or more`
      : `${wrong} of ${run.order.length} wrong at step ${now.step}` + (early && now.step ? `, ${early} of them not yet visited` : "");
    this.canvas.ariaLabel = `${this.title.textContent}: ${this.count.textContent}. Arrow keys choose a picture.`;
  }
}

class FeatureMap {
  constructor(parent, select) {
    this.figure = element("figure", parent);
    this.title = element("figcaption", this.figure);
    this.canvas = element("canvas", this.figure, { role: "img" });
    const nearest = ({ offsetX, offsetY }) => {
      const away = this.dots.map(([x, y]) => Math.hypot(x - offsetX, y - offsetY));
      return Math.min(...away) < 14 ? away.indexOf(Math.min(...away)) : -1;
    };
    this.canvas.onpointermove = this.canvas.onpointerdown = (event) => this.redraw(nearest(event));
    this.canvas.onpointerleave = ({ pointerType }) => pointerType === "mouse" && this.redraw(-1);
    this.canvas.onclick = (event) => select(this.tiles.slice(nearest(event)).slice(0, nearest(event) < 0 ? 0 : 1).filter((tile) => tile < this.followed));
  }

  draw(scene, run, step, selected, [left, right, bottom, top]) {
    const width = this.figure.clientWidth;
    const scale = Math.min((width - 24) / (right - left), (width * 0.8 - 24) / (top - bottom)) || 1;
    const height = width * 0.8;
    const onPage = ([x, y]) => [width / 2 + (x - (left + right) / 2) * scale, height / 2 - (y - (top + bottom) / 2) * scale];
    const [start, forget] = [run.places[0].map(onPage), scene.mapped.length];
    const mapped = run.mapSteps ? latest(run.mapSteps, step) : 0;
    const called = run.predicted && state(scene, run, run.mapSteps[mapped]).called;
    const within = ([x, y]) => [Math.min(Math.max(x, 6), width - 6), Math.min(Math.max(y, 6), height - 6)];
    this.dots = run.places[mapped].map(onPage).map(within);
    const off = run.places[mapped].filter((place, index) => String(onPage(place)) !== String(this.dots[index])).length;
    this.followed = scene.samples.length;
    this.tiles = [...scene.mapped, ...scene.retain_samples.map((_, index) => this.followed + index)];
    this.title.textContent = this.canvas.ariaLabel = `${run.label}: features${off ? ` (${off} beyond the rim)` : ""}`;
    this.redraw = (hovered) => {
      const [pen, ink] = [surface(this.canvas, width, height), getComputedStyle(this.figure).color];
      this.dots.forEach(([x, y], index) => {
        if (index >= forget) return Object.assign(pen, { fillStyle: "#8A8F98" }).fill(new Path2D(`M${x - 2.5} ${y}a2.5 2.5 0 1 0 0 -0.1`));
        const tile = this.tiles[index];
        Object.assign(pen, { strokeStyle: `${run.colour}40`, lineWidth: 1 }).stroke(new Path2D(`M${start[index].join(" ")}L${x} ${y}`));
        Object.assign(pen, { strokeStyle: run.colour, fillStyle: run.colour, lineWidth: 2 });
        if (called && called[tile] !== scene.labels[tile]) pen.stroke(new Path2D(`M${x - 4} ${y - 4}l8 8m0 -8l-8 8`));
        else pen.fill(new Path2D(`M${x} ${y - 5}l5 5l-5 5l-5 -5`));
        if (selected.includes(tile)) Object.assign(pen, { strokeStyle: "#C026D3" }).strokeRect(x - 7, y - 7, 14, 14);
      });
      const labels = new Set(scene.retain_labels);
      Object.assign(pen, { fillStyle: ink, font: "600 12px sans-serif" });
      for (const label of labels.size <= 12 ? labels : []) {
        const own = this.dots.slice(forget).filter((_, index) => scene.retain_labels[index] === label);
        pen.fillText(scene.classes[label], ...[0, 1].map((axis) => own.reduce((sum, dot) => sum + dot[axis], 0) / own.length), 90);
      }
      this.canvas.title = "";
      if (hovered < 0) return;
      const [[x, y], tile] = [this.dots[hovered], this.tiles[hovered]];
      paint(pen, scene, tile, x + (x > width - 66 ? -64 : 8), y + (y < 66 ? 8 : -64), 56);
      this.canvas.title = hovered < forget ? `Sample ${scene.samples[tile]}` : `A test image of ${scene.classes[scene.retain_labels[hovered - forget]]}`;
    };
    this.redraw(-1);
  }
}
