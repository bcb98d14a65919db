// Every use that the page's scripts make of an undocumented part of Gradio.
// web/internals.py holds the same for Python.

/** The address to which Gradio's page sends its requests. */
export const ROOT = gradio_config.root;

/**
 * Does what `gr.update` does, for an event that runs in the browser alone.
 * @param {object} properties
 */
export const update = (properties) => ({ __type__: "update", ...properties });

/**
 * Adds headers to every request to the studio, since Gradio's client takes none.
 *
 * It also makes an event that doesn't get through fail by itself. Otherwise Gradio would stop all
 * events, and reload the page when the server is back, even during a recording.
 * @param {() => Record<string, string>} ownHeaders
 * @param {string} failure the message of such an event
 */
export function interceptRequests(ownHeaders, failure) {
  const plainFetch = fetch;
  const failed = () => Response.json({ error: failure, visible: false }, { status: 500 });
  window.fetch = async (input, options = {}) => {
    const isToStudio = typeof input === "string" && input.startsWith(`${ROOT}/`);
    if (!isToStudio) return plainFetch(input, options);
    const headers = new Headers(options.headers);
    for (const [name, value] of Object.entries(ownHeaders())) headers.set(name, value);
    headers.set("x-gradio-server", ROOT); // Behind a proxy, its files' addresses begin with this.
    const answer = plainFetch(input, { ...options, headers });
    const isEvent = input.includes("/gradio_api/run/");
    if (!isEvent) return answer;
    const response = await answer.catch(failed);
    return [200, 500].includes(response.status) ? response : failed();
  };
}

/** Ends the login of this browser, and of no other. */
export const endLogin = () => fetch("logout?all_session=false", { redirect: "manual" });
