// Receives the pictures, once. Streamlit does not send a large element again while it is unchanged.

export default function ({ data }) {
  const scenes = (window.explorerScenes ??= {});
  if (scenes[data.key]) return;
  const scene = (scenes[data.key] = { ...JSON.parse(data.content), key: data.key });
  const ready = () => dispatchEvent(new CustomEvent("explorer-scene"));
  if (scene.sheet) scene.sheet = Object.assign(new Image(), { onload: ready, src: scene.sheet });
  ready();
}
