for (const button of document.querySelectorAll("button[data-copy]")) {
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(document.getElementById(button.dataset.copy));
    navigator.clipboard?.writeText(getSelection().toString()).then(
      () => { button.textContent = "Copied"; },
      () => { button.textContent = "Selected"; },
    );
  });
}

// The link takes the image's own address, so that the page holds each figure once.
for (const image of document.querySelectorAll("figure > img")) {
  const name = image.parentElement.id.replace("figure-", "") || image.alt;
  const link = Object.assign(document.createElement("a"), {
    href: image.src, download: `${name}.svg`, textContent: "Download SVG",
  });
  image.parentElement.querySelector("figcaption").append(" ", link);
}
