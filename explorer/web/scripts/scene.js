// Receives the pictures, once. Streamlit does not send a large element again while it is unchanged.

function take(content) {
  const scenes = (window.explorerScenes ??= {});
  if (!content.key || scenes[content.key]) return;
  const sheet = content.sheet && Object.assign(new Image(), { onload: () => announce("scene"), src: content.sheet });
  scenes[content.key] = { ...content, sheet };
  announce("scene");
}

export default function ({ data, parentElement }) {
  receive((parentElement.explorerScene ??= { root: parentElement }), data, take);
}
