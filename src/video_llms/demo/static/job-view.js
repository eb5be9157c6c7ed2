// One job on the page: its progress, its result and its error.

import { bringIntoView, fromTemplate, isEndInView, showProgress, showSource, showText } from "./elements.js";

const WAITING_TEXTS = { sending: "Waiting to be sent", waiting: "Waiting for its turn" };

export function isActive(job) {
  return ["sending", "waiting", "running"].includes(job.state);
}

export class JobView {
  element = fromTemplate("job-template");
  #onSeek;

  constructor({ onStop, onSeek }) {
    this.#onSeek = onSeek;
    this.#part(".stop").addEventListener("click", onStop);
  }

  /** `job` is a `JobView` of views.py. */
  show(job) {
    const { result } = job;
    const hasJustFailed = job.state === "failed" && this.element.dataset.state !== "failed";
    // A growing answer is followed down the page, unless the visitor has scrolled away from it.
    const isFollowed = job.kind === "ask" && isEndInView(this.element);
    this.element.dataset.state = job.state;

    showText(this.#part(".question"), ["caption", "convert"].includes(job.kind) ? "" : job.text.trim());
    showText(this.#part(".answer"), job.state === "failed" ? "" : result.text);
    showProgress(this.#part(".working"), statusOf(job), shareDone(job));
    showText(this.#part(".note"), job.state === "stopped" ? "Stopped before the end." : result.note);
    showText(this.#part(".error"), job.error);
    showSource(this.#part("video"), result.video_url);
    showSource(this.#part("img"), result.picture_url);
    // These lists only grow, so what is on the page already stays there, under the pointer.
    this.#extend(".moments", result.moments, (moment) => this.#momentButton(moment));
    this.#extend(".downloads", result.downloads, downloadLink);
    if (hasJustFailed) bringIntoView(this.#part(".error"));
    else if (isFollowed && !isEndInView(this.element)) this.element.scrollIntoView({ block: "end" });
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #extend(selector, items = [], makeElement) {
    const list = this.#part(selector);
    list.append(...items.slice(list.children.length).map(makeElement));
  }

  #momentButton({ start, end, text }) {
    const button = fromTemplate("moment-template");
    button.querySelector("time").textContent = `${clock(start)}–${clock(end)}`;
    showText(button.querySelector("span"), text);
    button.addEventListener("click", () => this.#onSeek(start));
    return button;
  }
}

function downloadLink({ label, file_name, url }) {
  const link = document.createElement("a");
  return Object.assign(link, { textContent: `Download ${label}`, href: url, download: file_name });
}

/** What has been counted, and the time so far. How long the rest will take is not known, so it is not guessed. */
function statusOf(job) {
  if (job.state !== "running") return WAITING_TEXTS[job.state];
  const parts = job.steps.map((step) => {
    if (!isCounted(step)) return step.description;
    return `${step.description}: ${tenths(step.done)} of ${tenths(step.total)} ${step.unit}s`;
  });
  return [...parts, `${clock(job.seconds)} so far`].join(" · ");
}

function shareDone(job) {
  const step = job.state === "running" && job.steps.find(isCounted);
  return step ? step.done / step.total : null;
}

function isCounted(step) {
  return step.total !== null;
}

function tenths(number) {
  return Math.round(number * 10) / 10;
}

/** Such as 0:07, 0:07.5 or 1:02:03. Captions are at least a tenth of a second apart, so no two look the same. */
function clock(seconds) {
  const allTenths = Math.round(seconds * 10);
  const whole = Math.floor(allTenths / 10);
  const hours = Math.floor(whole / 3600);
  const minutes = Math.floor(whole / 60) % 60;
  const twoDigits = (number) => String(number).padStart(2, "0");
  const start = hours ? `${hours}:${twoDigits(minutes)}` : minutes;
  const fraction = allTenths % 10 ? `.${allTenths % 10}` : "";
  return `${start}:${twoDigits(whole % 60)}${fraction}`;
}
