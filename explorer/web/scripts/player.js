// What the components share: a few helpers, and the player.

function element(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function announce(name, detail) {
  dispatchEvent(new CustomEvent(`explorer-${name}`, { detail }));
}

// Until `root` has left the page.
function listen(root, name, react) {
  const heard = ({ detail }) => (root.isConnected ? react(detail) : removeEventListener(`explorer-${name}`, heard));
  addEventListener(`explorer-${name}`, heard);
}

const fedParts = (window.explorerFedParts ??= {});

// Calls `take` with a component's content. While work runs, its data only names the part of a feed that has that.
function receive(view, data, take) {
  const text = new TextDecoder().decode(data);
  if (view.text === text) return;
  const takeFromFeed = (address) => address === view.fedBy && fedParts[address] && take(fedParts[address]);
  if (view.text === undefined) listen(view.root, "part", takeFromFeed);
  const content = JSON.parse(text);
  Object.assign(view, { text, fedBy: content.fedBy });
  content.fedBy ? takeFromFeed(content.fedBy) : take(content);
}

class Player {
  constructor(root, draw, reset = () => {}) {
    Object.assign(this, { root, draw, bar: element("div", root, { className: "player", hidden: true }) });
    const button = (textContent, onclick) => element("button", this.bar, { textContent, onclick, type: "button" });
    this.play = button("Play", () => this.show(this.atEnd ? 0 : this.frame, !this.playing));
    button("Step", () => this.show(this.frame + 1));
    button("Reset", () => (reset(), this.show(0)));
    this.slider = element("input", this.bar, { type: "range", min: 0, ariaLabel: "Ascent step" });
    this.slider.oninput = () => this.show(Number(this.slider.value));
    this.counter = element("output", this.bar);
    this.inView = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && this.show(0, true), {
      rootMargin: "0px 0px -150px 0px",
    });
  }

  get atEnd() {
    return !this.steps || this.frame === this.steps.length - 1;
  }

  get step() {
    return this.atEnd ? Infinity : this.steps[this.frame];
  }

  // Without steps there is no player. It keeps its place while the revision stays, and plays by itself once it is seen.
  load(steps, revision, autoplay) {
    const same = this.steps && this.revision === revision;
    Object.assign(this, { steps, revision });
    this.bar.hidden = !steps;
    if (!steps) return this.show();
    if (same) return this.show(this.frame, this.playing);
    this.show(steps.length - 1);
    if (autoplay && !matchMedia("(prefers-reduced-motion: reduce)").matches) this.inView.observe(this.bar);
  }

  show(frame, playing = false) {
    clearTimeout(this.timer);
    this.inView.disconnect();
    const { steps } = this;
    if (!steps) return this.draw();
    this.frame = Math.min(frame, steps.length - 1);
    this.playing = playing && !this.atEnd && this.root.isConnected;
    this.play.textContent = this.playing ? "Pause" : "Play";
    Object.assign(this.slider, { max: steps.length - 1, value: this.frame });
    this.counter.textContent = `step ${steps[this.frame]} of ${steps.at(-1)}`;
    this.draw();
    if (this.playing) this.timer = setTimeout(() => this.show(this.frame + 1, true), Math.min(280, 5000 / steps.length));
  }
}

function loadPlotly(source) {
  window.explorerPlotly ??= new Promise((onload, onerror) => element("script", document.head, { src: source, onload, onerror }));
  return window.explorerPlotly;
}
