// Scrolls to its place, once for each value, if that is off the screen.

export default function ({ data, parentElement }) {
  if (window.explorerRevealed === data) return;
  window.explorerRevealed = data;
  const place = parentElement.closest(".st-key-reveal").parentElement;
  const { top } = place.getBoundingClientRect();
  if (top < 0 || top > innerHeight - 150) place.scrollIntoView();
}
