// Loading plotly, as web/assets.py gives it.

function loadPlotly(source) {
  window.explorerPlotly ??= new Promise((onload) => element("script", document.head, { src: source, onload }));
  return window.explorerPlotly;
}

// Scatter is always there.
function setUp(kind = "scatter") {
  const ready = (Plotly.ready ??= new Set(["scatter"]));
  while (!ready.has(kind) && Plotly.waiting?.length) {
    const module = Plotly.waiting.shift()();
    Plotly.register(module);
    ready.add(module.name);
  }
}
