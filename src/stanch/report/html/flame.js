// The flame graph of what grew. Each frame is a button, so the keyboard reaches it.
(function () {
  const root = document.getElementById("flame");
  if (!root) return;
  const detail = document.getElementById("flame-detail");

  function frame(path, zoomed) {
    const node = path.at(-1), isAbove = path.length < zoomed.length;
    const box = document.createElement("div"), button = document.createElement("button");
    const share = Math.round((100 * node.bytes) / data.flame.bytes);
    const summary = `${node.name}: ${formatSize(node.bytes)}, ${share}% of the growth. ${node.text}`;
    box.className = isAbove ? "frame above" : "frame";
    box.style.width = path.length <= zoomed.length ? "100%" : `${(100 * node.bytes) / path.at(-2).bytes}%`;
    button.textContent = `${node.name}  ${formatSize(node.bytes)}`;
    button.title = summary;
    button.onfocus = button.onmouseenter = () => (detail.textContent = summary);
    button.onclick = () => show(path).focus();
    const row = document.createElement("div");
    row.className = "frames";
    const children = isAbove ? [zoomed[path.length]] : node.children;
    row.append(...children.map((child) => frame([...path, child], zoomed)));
    box.append(button, row);
    return box;
  }

  function show(zoomed) {
    root.replaceChildren(frame([data.flame], zoomed));
    return root.querySelectorAll("button")[zoomed.length - 1];
  }

  root.addEventListener("keydown", (event) => event.key === "Escape" && show([data.flame]).focus());
  show([data.flame]);
})();
