// Starts the components of a report as they are shown, and lets the reader choose among a section's answers.

async function unpacked({ dataset }) {
  const bytes = Uint8Array.from(atob(dataset.payload), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
}

window.explorerPlotly = unpacked(document.getElementById("plotly")).then((script) => {
  document.head.append(Object.assign(document.createElement("script"), { textContent: new TextDecoder().decode(script) }));
});

async function start(article) {
  for (const parentElement of article.querySelectorAll("[data-component]")) {
    explorerComponents[parentElement.dataset.component]({ data: await unpacked(parentElement), parentElement });
  }
}

for (const section of document.querySelectorAll("section")) {
  const [buttons, articles] = [".choices button", "article"].map((kind) => [...section.querySelectorAll(kind)]);
  articles.filter((article) => !article.hidden).forEach(start);
  buttons.forEach((button, chosen) => {
    button.onclick = () => {
      buttons.forEach((each, index) => (each.ariaPressed = !(articles[index].hidden = index !== chosen)));
      start(articles[chosen]);
    };
  });
}
