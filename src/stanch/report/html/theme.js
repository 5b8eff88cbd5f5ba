// Follows the system's colours until the button is pressed. Setting them draws the charts.
(function () {
  const system = matchMedia("(prefers-color-scheme: dark)"), page = document.documentElement;
  function use(isDark) {
    page.dataset.theme = isDark ? "dark" : "light";
    document.dispatchEvent(new Event("theme"));
  }
  system.onchange = () => use(system.matches);
  document.getElementById("theme").onclick = () => use(page.dataset.theme !== "dark");
  use(system.matches);
})();
