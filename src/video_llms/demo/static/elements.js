// Small changes to the page. Text is only ever set as text, so nothing that a visitor or a model writes is markup.

export function fromTemplate(id) {
  return document.getElementById(id).content.firstElementChild.cloneNode(true);
}

/** An element with no text is hidden. One whose text is the same is left alone, so that a selection in it lasts. */
export function showText(element, text) {
  element.hidden = !text;
  if (element.textContent !== (text ?? "")) element.textContent = text;
}

/** For a video or a picture. Setting the same address again would restart it. */
export function showSource(element, url) {
  element.hidden = !url;
  if (element.getAttribute("src") === (url ?? null)) return;
  if (url) {
    element.src = url;
  } else {
    element.removeAttribute("src");
    element.load?.(); // or a hidden video would play on
  }
}

/** `share` is from 0 to 1. With null there is no bar, as it would have nothing true to show. */
export function showProgress(element, text, share) {
  element.hidden = !text;
  showText(element.querySelector(".status"), text);
  const bar = element.querySelector("progress");
  bar.hidden = share === null;
  bar.value = share ?? 0;
}

export function bringIntoView(element) {
  element.scrollIntoView({ block: "nearest" });
}

export function isEndInView(element) {
  const { bottom } = element.getBoundingClientRect();
  return bottom > 0 && bottom <= innerHeight;
}
