// What the page knows: the server's latest word, and the requests that the server does not have yet.

import * as api from "./api.js";
import { isActive } from "./job-view.js";

const BUSY_POLL_MS = 200;
// Even an idle page asks, which tells the server that it is still open.
const IDLE_POLL_MS = 5000;
const VIDEO_IS_GONE = "Your video was deleted, as the demo restarted or lost this page for too long. Upload it again.";

/** It sends "change" whenever there is something new to show. */
export class Session extends EventTarget {
  /** A `VisitView` of views.py, or null. */
  visit = null;
  /** The video that is on its way, or null. `visitId` is a promise, which gives null if the video does not arrive. */
  arrival = null;
  /** An error that belongs to no job. */
  message = "";

  #unsentJobs = [];
  #outbox = Promise.resolve();
  #latestPoll = 0;
  #pollTimer;

  /** Every question, and the latest job of each other kind. */
  get jobs() {
    const known = this.visit?.jobs ?? [];
    const unsent = this.#unsentJobs.filter((job) => !known.some(({ id }) => id === job.id));
    const all = [...known, ...unsent];
    return all.filter((job) => job.kind === "ask" || job === all.findLast(({ kind }) => kind === job.kind));
  }

  /** `send` takes an abort signal and a progress callback, and resolves to the new visit's id. */
  changeVideo(name, send) {
    this.stopArrival();
    const arrival = { name, share: null, controller: new AbortController() };
    this.arrival = arrival;
    this.message = "";
    arrival.visitId = this.#receive(arrival, send);
    this.#changed();
  }

  stopArrival() {
    this.arrival?.controller.abort();
  }

  report(message) {
    this.message = message;
    this.#changed();
  }

  /** A request that is made during an upload is about the new video, and waits for it. */
  submit(kind, text) {
    const { arrival } = this;
    const job = { id: crypto.randomUUID().replaceAll("-", ""), kind, text, state: "sending", result: {}, arrival };
    const visitId = arrival?.visitId ?? this.visit?.id;
    this.#unsentJobs = [...this.#unsentJobs.filter((other) => other.kind !== kind || isActive(other)), job];
    this.#send(() => this.#start(job, visitId));
    this.#changed();
  }

  stop(id) {
    const unsent = this.#unsentJobs.find((job) => job.id === id);
    if (unsent) {
      unsent.state = "stopped";
      this.#send(() => api.stopJob(id)); // in case it is on its way
    } else {
      this.#attempt(() => api.stopJob(id)); // at once, because the outbox may be waiting for an upload
    }
    this.#changed();
  }

  clearConversation() {
    const questions = this.#unsentJobs.filter((job) => job.kind === "ask");
    for (const question of questions) question.state = "stopped";
    this.#unsentJobs = this.#unsentJobs.filter((job) => !questions.includes(job));
    this.#send(api.clearConversation);
    this.#changed();
  }

  /** Asks the server for the visit now, and again after a while. */
  async poll() {
    clearTimeout(this.#pollTimer);
    const number = ++this.#latestPoll;
    try {
      const visit = await api.getVisit();
      if (number !== this.#latestPoll) return; // a later call has newer news
      if (this.visit && !visit) this.message = VIDEO_IS_GONE;
      this.#accept(visit);
    } catch (error) {
      this.message = error.message;
    }
    clearTimeout(this.#pollTimer);
    this.#pollTimer = setTimeout(() => this.poll(), this.jobs.some(isActive) ? BUSY_POLL_MS : IDLE_POLL_MS);
    this.#changed();
  }

  #accept(visit) {
    this.visit = visit;
    this.#unsentJobs = this.#unsentJobs.filter((job) => !visit?.jobs.some(({ id }) => id === job.id));
  }

  async #receive(arrival, send) {
    try {
      const visitId = await send(arrival.controller.signal, (share) => {
        arrival.share = share;
        this.#changed();
      });
      // Nothing about an earlier video may show under this one.
      this.#unsentJobs = this.#unsentJobs.filter((job) => job.arrival === arrival);
      if (this.visit?.id !== visitId) this.#accept({ id: visitId, name: arrival.name, player_url: null, jobs: [] });
      return visitId;
    } catch (error) {
      if (error instanceof api.Refusal) this.message = error.message;
      return null;
    } finally {
      if (this.arrival === arrival) this.arrival = null;
      this.poll();
      this.#changed();
    }
  }

  async #start(job, promisedVisitId) {
    try {
      const visitId = await promisedVisitId;
      if (job.state === "stopped") return;
      if (!visitId) throw new api.Refusal("Upload a video first, or choose an example.");
      await api.startJob(job, visitId);
    } catch (error) {
      job.state = "failed";
      job.error = error.message;
    }
  }

  /** Requests go one at a time, so that they reach the server in the order in which they were made. */
  #send(request) {
    this.#outbox = this.#outbox.then(() => this.#attempt(request));
  }

  async #attempt(request) {
    try {
      await request();
    } catch (error) {
      this.message = error.message;
    }
    this.poll();
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
