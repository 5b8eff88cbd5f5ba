// Follows the system's colours until the button is pressed, and then keeps that choice.
(function () {
  const system = matchMedia("(prefers-color-scheme: dark)"), page = document.documentElement;
  let chosen = null;
  try {
    chosen = localStorage.getItem("stanch-theme");
  } catch {} // A sandboxed frame has no storage.
  const apply = () => (page.dataset.theme = chosen ?? (system.matches ? "dark" : "light"));
  system.onchange = apply;
  document.getElementById("theme").onclick = () => {
    chosen = page.dataset.theme === "dark" ? "light" : "dark";
    apply();
    try {
      localStorage.setItem("stanch-theme", chosen);
    } catch {}
  };
  apply();
})();
