// Calls to the server. routes.py is their other side.

const PAGE = `/api/pages/${crypto.randomUUID()}`;
const TIMEOUT_MS = 15_000;
const RETRY_MS = 1000;
// A public link's proxy answers with these while it cannot reach the demo.
const PROXY_FAILURES = [502, 503, 504];

/** The server was reached, and said no. */
export class Refusal extends Error {}

/** It sends "change" after each attempt to reach the server. */
export const connection = Object.assign(new EventTarget(), { isLost: false });

export const getSettings = () => call("GET", "/api/settings");
export const getVisit = () => call("GET", PAGE);
export const stopJob = (id) => call("POST", `${PAGE}/jobs/${id}/stop`);
export const clearConversation = () => call("DELETE", `${PAGE}/conversation`);
export const closePage = () => navigator.sendBeacon(`${PAGE}/close`);

export function startJob({ id, kind, text }, visitId) {
  return call("PUT", `${PAGE}/jobs/${id}`, { visit_id: visitId, kind, text });
}

/** Like `upload`, it resolves to the new visit's id. */
export function chooseExample(name, signal) {
  return sendVideo(`${PAGE}/example?${new URLSearchParams({ name })}`, null, signal);
}

/** `onProgress` gets the share of the file that has been sent. */
export function upload(file, signal, onProgress) {
  return sendVideo(`${PAGE}/video?${new URLSearchParams({ name: file.name })}`, file, signal, onProgress);
}

export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Tries until the server is reached. Each of these calls is safe to repeat. */
async function call(method, url, body) {
  while (true) {
    const reply = await tryOnce(method, url, body);
    connection.isLost = reply === null;
    connection.dispatchEvent(new Event("change"));
    if (reply) return readReply(reply.status, reply.text);
    await sleep(RETRY_MS);
  }
}

async function tryOnce(method, url, body) {
  try {
    const response = await fetch(url, {
      method,
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (PROXY_FAILURES.includes(response.status)) return null;
    return { status: response.status, text: await response.text() };
  } catch {
    return null;
  }
}

/** With XMLHttpRequest, because `fetch` cannot report an upload's progress. */
async function sendVideo(url, file, signal, onProgress) {
  const request = new XMLHttpRequest();
  const { promise: ended, resolve } = Promise.withResolvers();
  request.addEventListener("loadend", resolve);
  request.upload.addEventListener("progress", (event) => onProgress?.(event.loaded / event.total));
  signal.addEventListener("abort", () => request.abort());
  request.open("PUT", url);
  request.send(file);
  await ended;
  signal.throwIfAborted();
  if (request.status === 0) throw new Refusal("The connection was lost before the video arrived. Try again.");
  return readReply(request.status, request.responseText);
}

function readReply(status, text) {
  if (status < 400) return JSON.parse(text);
  if (status === 413) throw new Refusal("That is too large to send.");
  throw new Refusal(reasonIn(text) ?? `The demo refused the request, with status ${status}.`);
}

function reasonIn(text) {
  try {
    const { detail } = JSON.parse(text);
    return typeof detail === "string" ? detail : null;
  } catch {
    return null;
  }
}
