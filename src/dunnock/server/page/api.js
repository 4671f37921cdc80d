// Requests to the server. The API key is kept in `sessionStorage`, so it lasts as long as the tab.

export const getApiKey = () => sessionStorage.getItem("key") ?? "";

/** Control characters are removed, because an HTTP header cannot contain them. */
export const setApiKey = (key) => sessionStorage.setItem("key", key.replace(/\p{Cc}/gu, "").trim());

/** GET `path`, or POST `body`. An error's `status` is the HTTP status, or undefined for a network error. */
export async function fetchJson(path, body) {
  // `fetch` takes a header as one character per byte, and the server compares the key in UTF-8.
  const encodedKey = String.fromCharCode(...new TextEncoder().encode(getApiKey()));
  const headers = { authorization: `Bearer ${encodedKey}` };
  const isForm = body instanceof URLSearchParams;
  const postOptions = body && { method: "POST", body: isForm ? body : JSON.stringify(body) };
  if (body && !isForm) headers["content-type"] = "application/json";
  const response = await fetch(path, { headers, ...postOptions });
  const isJson = response.headers.get("content-type")?.includes("json");
  const content = isJson ? await response.json() : { detail: await response.text() };
  if (!response.ok) throw Object.assign(new Error(content.detail), { status: response.status });
  return content;
}

export const POLL_INTERVAL_MS = 2000;

/** Call `update` now, then periodically while the tab is visible, until `signal` aborts. */
export async function poll(update, signal) {
  do {
    await update();
    do await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    while (document.hidden && !signal?.aborted);
  } while (!signal?.aborted);
}
