// Starts on plotly's script while the server is still computing the page.

export default function ({ data }) {
  loadPlotly(data);
}
