// Draws the flame graphs. Each frame is a button, so the keyboard reaches it.
for (const { id, root } of data.flames) {
  const section = document.getElementById(id);
  const [graph, detail, out] = [".graph", ".detail", ".out"].map((part) => section.querySelector(part));
  const hint = detail.textContent;

  const frame = (path, zoomed) => {
    const node = path.at(-1), isAbove = path.length < zoomed.length;
    const name = node.keeps ? `kept at ${node.name}` : node.name;
    const share = Math.round((100 * node.amount) / root.amount);
    const summary = `${name}: ${node.size}, ${share}% of all. ${node.code}`;
    // A line's size is left out if it only repeats the size of the frame above.
    const size = node.code && node.size === path.at(-2).size ? "" : node.size;
    const text = [name, size, node.code].filter(Boolean).join("  ");
    const button = element("button", { type: "button", class: `${node.tone}${node.keeps ? " keeps" : ""}`, title: summary }, text);
    button.onfocus = button.onmouseenter = () => (detail.textContent = summary);
    button.onblur = button.onmouseleave = () => (detail.textContent = hint);
    button.onclick = () => show(path).focus();
    const children = (isAbove ? [zoomed[path.length]] : node.children).map((child) => frame([...path, child], zoomed));
    const box = element("div", { class: isAbove ? "frame above" : "frame" }, button, element("div", { class: "frames" }, ...children));
    box.style.width = path.length <= zoomed.length ? "100%" : `${(100 * node.amount) / path.at(-2).amount}%`;
    return box;
  };

  const show = (zoomed) => {
    graph.replaceChildren(frame([root], zoomed));
    out.disabled = zoomed.length === 1;
    return graph.querySelectorAll("button")[zoomed.length - 1];
  };

  out.onclick = () => show([root]).focus();
  graph.addEventListener("keydown", (event) => event.key === "Escape" && out.click());
  // Start zoomed in on a leak that is much smaller than the buffers, or it would be too narrow to read.
  const leaks = root.children.filter((trunk) => trunk.tone === "leak");
  const isDwarfed = id === "growth" && leaks.length === 1 && leaks[0].amount < root.amount / 3;
  show(isDwarfed ? [root, leaks[0]] : [root]);
}
