// Scrolls to its place, once for each value, if that is off the screen.

export default function ({ data, parentElement }) {
  const holder = parentElement.closest('[class*="st-key-reveal-"]');
  const [revealed, name] = [(window.explorerRevealed ??= {}), holder.className.match(/st-key-reveal-\w+/)[0]];
  if (revealed[name] === data) return;
  revealed[name] = data;
  // What it shows may still be on its way, and the page too short to scroll until then.
  const scroll = (tries) => {
    const { top } = holder.parentElement.getBoundingClientRect();
    if (!holder.isConnected || !tries || (top >= 0 && top <= innerHeight / 2)) return;
    holder.parentElement.scrollIntoView();
    setTimeout(() => scroll(tries - 1), 150);
  };
  scroll(12);
}
