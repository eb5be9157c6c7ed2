// Connects the page's controls to the session, and shows the session.

import * as api from "./api.js";
import { bringIntoView, fromTemplate, showProgress, showSource, showText } from "./elements.js";
import { JobView } from "./job-view.js";
import { Session } from "./session.js";
import { markTabs, selectTab, setUpTabs } from "./tabs.js";

const SUGGESTIONS_FOR_ANY_VIDEO = { ask: ["What is happening?", "Where does it take place?"] };

const find = (selector) => document.querySelector(selector);
const player = find("#player video");
const session = new Session();
const jobViews = new Map();

api.connection.addEventListener("change", showConnection);
const settings = await api.getSettings();

setUpTabs();
setUpChooser();
setUpForms();
showSettings();
session.addEventListener("change", showSession);
find("main").inert = false;

addEventListener("pagehide", api.closePage);
// The Back button can bring back a page whose video was deleted when it was left.
addEventListener("pageshow", (event) => event.persisted && location.reload());

function setUpChooser() {
  const input = find("#file");
  find("#upload").addEventListener("click", () => input.click());
  find("#uploading .stop").addEventListener("click", () => session.stopArrival());
  input.addEventListener("change", () => {
    if (input.files.length) upload(input.files[0]);
    input.value = ""; // so that choosing the same file again is a change too
  });
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    upload(event.dataTransfer.files[0]);
  });
}

function setUpForms() {
  for (const form of document.forms) {
    const kind = form.closest("[role=tabpanel]").id;
    const input = form.querySelector("input");
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      submit(kind, input.value);
      if (kind === "ask" && (session.visit || session.arrival)) input.value = "";
    });
  }
  find("#new-conversation").addEventListener("click", () => session.clearConversation());
}

function upload(file) {
  if (file.size > settings.max_upload_mb * 2 ** 20) {
    session.report(`${file.name}: is over the limit of ${settings.max_upload_mb.toLocaleString("en")} MB.`);
    return;
  }
  session.changeVideo(file.name, (signal, onProgress) => api.upload(file, signal, onProgress));
}

function chooseExample(example) {
  session.changeVideo(example.video_name, (signal) => api.chooseExample(example.name, signal));
}

function submit(kind, text) {
  selectTab(kind);
  session.submit(kind, text);
  bringIntoView(find(`#${kind} .job:last-child`));
}

function seek(seconds) {
  player.currentTime = seconds;
  bringIntoView(find("#player"));
}

function suggestionButtons(texts = [], onClick) {
  return texts.map((text) => {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: text });
    button.addEventListener("click", () => onClick(text));
    return button;
  });
}

function showSettings() {
  const limit = settings.max_upload_mb.toLocaleString("en");
  showText(find("#model-name"), `Answers by ${settings.model_name}, which can be wrong.`);
  showText(find("#limit"), `Up to ${limit} MB. It is deleted when you close this page.`);
  const hint = settings.can_converse
    ? "The model reads the earlier questions and answers, so you can follow up."
    : "This model was trained on single questions, so it does not read the earlier ones.";
  showText(find("#conversation-hint"), hint);
  find("#cannot-explain").hidden = settings.can_explain;
  find("#explain form").hidden = !settings.can_explain;
  find("#explain .suggestions").hidden = !settings.can_explain;
  find("#examples").append(...settings.examples.map(exampleCard));
}

function exampleCard(example) {
  const card = fromTemplate("example-template");
  card.querySelector("img").src = example.poster_url;
  card.querySelector("span").textContent = example.title;
  card.querySelector(".poster").addEventListener("click", () => chooseExample(example));
  const questions = suggestionButtons(example.suggestions.ask, (question) => {
    chooseExample(example);
    submit("ask", question);
  });
  card.querySelector(".suggestions").append(...questions);
  return card;
}

function showConnection() {
  const wasLost = !find("#offline").hidden;
  find("#offline").hidden = !api.connection.isLost;
  if (wasLost && !api.connection.isLost) {
    // A player that lost its connection does not try again by itself.
    for (const video of document.querySelectorAll("video")) {
      if (video.error) video.load();
    }
  }
}

function showSession() {
  const { visit, jobs } = session;
  if (document.body.dataset.visit !== visit?.id) showNewVisit(visit);
  showSource(player, visit?.player_url);
  showArrival(session.arrival);
  showJobs(jobs);
  markTabs(jobs);
  find("#new-conversation").hidden = !jobs.some((job) => job.kind === "ask");

  const message = find("#message");
  const isNewMessage = message.textContent !== session.message;
  showText(message, session.message);
  if (isNewMessage) bringIntoView(message);
}

function showNewVisit(visit) {
  if (visit) document.body.dataset.visit = visit.id;
  else delete document.body.dataset.visit;
  find("#player").hidden = !visit;
  showText(find("#player figcaption"), visit?.name);

  const example = settings.examples.find(({ video_name }) => video_name === visit?.name);
  const suggestions = visit ? (example?.suggestions ?? SUGGESTIONS_FOR_ANY_VIDEO) : {};
  for (const list of document.querySelectorAll("[role=tabpanel] .suggestions")) {
    const kind = list.closest("[role=tabpanel]").id;
    list.replaceChildren(...suggestionButtons(suggestions[kind], (text) => submit(kind, text)));
  }
}

function showArrival(arrival) {
  const isSending = arrival?.share > 0 && arrival.share < 1;
  const status = arrival && `${isSending ? "Uploading" : "Opening"} ${arrival.name}`;
  showProgress(find("#uploading"), status, isSending ? arrival.share : null);
}

function showJobs(jobs) {
  for (const [id, view] of jobViews) {
    if (!jobs.some((job) => job.id === id)) {
      view.element.remove();
      jobViews.delete(id);
    }
  }
  for (const job of jobs) {
    if (!jobViews.has(job.id)) {
      const view = new JobView({ onStop: () => session.stop(job.id), onSeek: seek });
      find(`.jobs[data-kind=${job.kind}]`).append(view.element);
      jobViews.set(job.id, view);
    }
    jobViews.get(job.id).show(job);
  }
}
