// Requests to the endpoints below the current page's path.

/** Rejects with an Error that has the response's text as `message` and its HTTP `status`. */
export async function sendRequest(path, options) {
  const response = await fetch(`${location.pathname}/${path}`, options).catch(() => {
    throw new Error("The viewer does not answer. Is pdl1 up still running?");
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export function postJson(path, values) {
  return sendRequest(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(values) });
}
