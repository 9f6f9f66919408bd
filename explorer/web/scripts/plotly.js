// Loading plotly, as web/assets.py gives it.

function loadPlotly(source) {
  window.explorerPlotly ??= new Promise((onload, onerror) => element("script", document.head, { src: source, onload, onerror }));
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
