// Receives the pictures, once. Streamlit does not send a large element again while it is unchanged.

export default function ({ data }) {
  const scenes = (window.explorerScenes ??= {});
  const scene = JSON.parse(new TextDecoder().decode(data));
  if (scenes[scene.key]) return;
  scenes[scene.key] = scene;
  const ready = () => dispatchEvent(new CustomEvent("explorer-scene"));
  if (scene.sheet) scene.sheet = Object.assign(new Image(), { onload: ready, src: scene.sheet });
  ready();
}
