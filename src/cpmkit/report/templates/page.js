for (const button of document.querySelectorAll("button[data-copy]")) {
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(document.getElementById(button.dataset.copy));
    navigator.clipboard?.writeText(getSelection().toString()).then(
      () => { button.textContent = "Copied"; },
      () => { button.textContent = "Selected"; },
    );
  });
}
