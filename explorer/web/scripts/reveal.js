// Scrolls to its place, once for each value, if that is off the screen.

export default function ({ data, parentElement }) {
  const holder = parentElement.closest('[class*="st-key-reveal-"]');
  const [revealed, name] = [(window.explorerRevealed ??= {}), holder.className.match(/st-key-reveal-\w+/)[0]];
  if (revealed[name] === data) return;
  revealed[name] = data;
  // What it shows may still be on its way, and the page too short to scroll until then.
  setTimeout(() => {
    const { top } = holder.parentElement.getBoundingClientRect();
    if (top < 0 || top > innerHeight - 250) holder.parentElement.scrollIntoView();
  }, name.endsWith("page") ? 0 : 400);
}
