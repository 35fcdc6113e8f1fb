// Light or dark. Not a module, so that it runs before anything is painted.

{
  const KEY = "boxoffice-theme";
  const { dataset } = document.documentElement;
  if (localStorage.getItem(KEY)) dataset.theme = localStorage.getItem(KEY);

  addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    dataset.theme = (dataset.theme ?? preferred) === "dark" ? "light" : "dark";
    localStorage.setItem(KEY, dataset.theme);
  });
}
