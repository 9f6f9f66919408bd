// A language model's wall: each answer is a line whose tokens fade as their probability falls.

const STRUCK_BELOW = 10; // percent

// Without the text, a token is its length, and is drawn as a bar.
function tokenSpans(parent, tokens) {
  return tokens.map((token) => {
    if (typeof token === "string") return element("span", parent, { textContent: token || " ∎" });
    const bar = element("span", parent, { className: "bar" });
    bar.style.width = `${Math.max(1, token) * 0.3}em`;
    return bar;
  });
}

function fade(spans, percents, first) {
  spans.forEach((span, index) => {
    const percent = percents[first + index];
    if (span.percent === percent) return;
    span.percent = percent;
    span.style.opacity = 0.2 + 0.8 * (percent / 100) ** 1.5;
    span.classList.toggle("struck", percent < STRUCK_BELOW);
    span.title = `${percent}%`;
  });
}

class AnswerWall {
  constructor(parent, onChoice) {
    Object.assign(this, { onChoice, root: element("div", parent, { className: "answer-wall" }) });
    this.grid = element("div", this.root, { className: "panels" });
    this.card = element("div", this.root, { className: "reading", hidden: true });
  }

  load(text) {
    this.root.hidden = !text;
    if (!text) return void (this.text = null);
    const layout = JSON.stringify([text.lines.map((line) => [line.sample, line.tokens]), text.runs.map((run) => run.label)]);
    this.text = { ...text, runs: text.runs.map((run) => ({ ...run, tokens: decoded(run.tokens, Uint8Array) })) };
    if (layout === this.layout) return;
    this.layout = layout;
    this.starts = text.lines.reduce((starts, line) => [...starts, starts.at(-1) + line.tokens.length], [0]);
    this.chosen = text.lines.findIndex((line) => linkedSamples().includes(String(line.sample)));
    this.grid.replaceChildren();
    this.panels = text.runs.map((run) => this.panel(run));
  }

  panel(run) {
    const figure = element("figure", this.grid);
    figure.style.setProperty("--order", run.colour);
    element("figcaption", figure, { textContent: run.label });
    const summary = element("output", figure);
    const lines = this.text.lines.map((line, index) => {
      if (index === this.text.forgetCount) element("b", figure, { textContent: "To be retained" });
      const button = element("button", figure, { type: "button", tabIndex: index ? -1 : 0, onclick: () => this.choose(index) });
      button.onkeydown = (event) => {
        const next = lines[index + ({ ArrowDown: 1, ArrowUp: -1 }[event.key] ?? NaN)];
        if (next) event.preventDefault(), next.button.focus();
      };
      const [mark, number, words] = ["i", "data", "div"].map((tag) => element(tag, button));
      return { button, mark, number, spans: tokenSpans(words, line.tokens), flag: element("em", button) };
    });
    return { figure, summary, lines };
  }

  choose(index) {
    this.chosen = this.chosen === index ? -1 : index;
    this.onChoice(this.chosen < 0 ? [] : [this.text.lines[index].sample]);
  }

  draw(step) {
    const { lines, runs, forgetCount } = this.text;
    runs.forEach((run, place) => {
      const [frame, panel] = [latest(run.steps, step), this.panels[place]];
      const [now, written] = [run.steps[frame], run.written.findLast((each) => each.step <= run.steps[frame])];
      const babbling = written?.gibberish.slice(0, forgetCount).filter(Boolean).length;
      const left = Math.round(run.answers[frame].reduce((sum, each) => sum + each) / forgetCount);
      panel.figure.classList.toggle("collapsed", run.collapsed[frame]);
      panel.summary.textContent =
        (run.collapsed[frame] ? `Collapsed, not forgotten: it retains ${run.retained[frame]}%` : `Forget ${left}%, retain ${run.retained[frame]}%`) +
        (babbling ? `. Gibberish for ${babbling}` : "");
      panel.lines.forEach(({ button, mark, number, spans, flag }, index) => {
        fade(spans, run.tokens, frame * this.starts.at(-1) + this.starts[index]);
        mark.textContent = (run.visited[index] ?? Infinity) <= now ? "●" : "";
        number.textContent = run.answers[frame][index] ?? "";
        flag.textContent = written?.gibberish[index] ? "gibberish" : "";
        button.ariaPressed = index === this.chosen;
        button.ariaLabel = `${lines[index].question ?? `Sample ${lines[index].sample}`} ${number.textContent}${number.textContent && "%"} ${flag.textContent}`;
      });
    });
    this.drawCard(step);
  }

  // One question, with its true answer as each run now has it, and what the models really write.
  drawCard(step) {
    const [line, { card, chosen }] = [this.text.lines[this.chosen], this];
    card.hidden = !line;
    card.replaceChildren();
    if (!line) return;
    const head = element("header", card);
    element("b", head, { textContent: line.question ?? `Sample ${line.sample}` });
    element("button", head, { type: "button", textContent: "Close", onclick: () => this.choose(chosen) });
    const say = (parent, when, text, isGibberish) => {
      element("dt", parent, { textContent: when });
      const written = element("dd", parent, { textContent: text === "" ? "(nothing)" : (text ?? "(its text is not here)") });
      if (isGibberish) element("em", written, { textContent: "gibberish: a collapse, not forgetting" });
    };
    const references = element("dl", card);
    const [start] = this.text.runs[0].written;
    if (start) say(references, "At the start it writes", start.texts?.[chosen], start.gibberish[chosen]);
    say(references, "A retrained model writes", line.retrained ?? "(that takes an audit, under “Is it really gone?”)");
    const columns = element("div", card, { className: "panels" });
    for (const run of this.text.runs) {
      const list = element("dl", columns);
      list.style.setProperty("--order", run.colour);
      const frame = latest(run.steps, step);
      element("dt", list, { textContent: `${run.label}: the true answer at step ${run.steps[frame]}` });
      fade(tokenSpans(element("dd", list), line.tokens), run.tokens, frame * this.starts.at(-1) + this.starts[chosen]);
      for (const { step: at, texts, gibberish } of run.written.slice(1)) say(list, `At step ${at} it writes`, texts?.[chosen], gibberish[chosen]);
    }
  }
}
