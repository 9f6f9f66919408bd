// Starts on plotly's script while the server is still computing the page.

export default function ({ data }) {
  loadPlotly(data).catch(() => {}); // each chart says so
}
