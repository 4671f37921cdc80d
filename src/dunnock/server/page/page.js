// Entry point: the connection state, the API key form, and navigation between the views.

import { fetchJson, getApiKey, poll, setApiKey } from "./api.js";
import { mountRuns } from "./runs.js";
import { mountModels } from "./try.js";

const select = (selector) => document.querySelector(selector);
const [keyForm, keyInput, notice, nav] = ["#key", "#key input", "#problem", "nav"].map(select);

/** The `instanceId` of the server that the views show, and the `controller` that unmounts them. */
let session;
let viewIds = [];
let latestRequestId = 0;

/** Poll `/v1/models`, and remount the views if the server has restarted. The textarea is kept. */
async function refreshSession({ isKeySubmission = false } = {}) {
  const requestId = ++latestRequestId;
  const result = await fetchJson("v1/models").catch((error) => error);
  if (requestId < latestRequestId && !isKeySubmission) return;
  if (result instanceof Error) return showConnectionError(result, isKeySubmission);
  keyForm.hidden = true;
  showNotice("");
  if (session?.instanceId !== result.instance_id) startSession(result);
}

function showConnectionError(error, isKeySubmission) {
  endSession();
  const wasFormHidden = keyForm.hidden;
  keyForm.hidden = error.status !== 401;
  if (keyForm.hidden) {
    const cause = error.status ? `The server responded with status ${error.status}.` : "Cannot reach the server.";
    showNotice(`${cause} Retrying; your text is kept.`);
  } else if (isKeySubmission) {
    showNotice("Wrong key. Try again.");
    keyInput.select();
  } else if (wasFormHidden) {
    showNotice("");
    keyInput.value = "";
    if (document.activeElement === document.body) keyInput.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function showNotice(message) {
  if (notice.textContent !== message) notice.textContent = message; // Each change is announced.
  notice.hidden = !message;
}

function startSession({ instance_id: instanceId, models, runs: hasRuns }) {
  endSession();
  session = { instanceId, controller: new AbortController() };
  select(".api-link").hidden = Boolean(getApiKey());
  viewIds = [models.length && "#try", hasRuns && "#runs"].filter(Boolean);
  nav.hidden = viewIds.length < 2;
  showView();
  if (models.length) mountModels(select("#try"), models, session.controller.signal);
  if (hasRuns) mountRuns(select("#runs"), session.controller.signal);
}

function endSession() {
  session?.controller.abort();
  session = undefined;
}

function showView() {
  const viewId = viewIds.includes(location.hash) ? location.hash : viewIds[0];
  for (const link of nav.children) {
    link.ariaCurrent = link.hash === viewId ? "page" : null;
    select(link.hash).hidden = link.hash !== viewId;
  }
}

addEventListener("hashchange", () => {
  showView();
  scrollTo(0, 0);
});
keyForm.onsubmit = (event) => {
  event.preventDefault();
  setApiKey(keyInput.value);
  refreshSession({ isKeySubmission: true });
};
poll(refreshSession);
