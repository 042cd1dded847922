// The routes that services/gateway serves by hand, and the protos therefore lack.

const text = { type: "string" };
const schema = (name) => ({ $ref: `#/components/schemas/${name}` });
const answer = (description, type, shape) => ({ description, content: { [type]: { schema: shape } } });
const keyless = (operationId, summary, responses) => ({
  get: { summary, operationId, tags: ["Gateway"], security: [], responses },
});
const ok = answer("ok", "text/plain", text);
const description = answer("The description.", "application/json", { type: "object", additionalProperties: true });

export const handwrittenRoutes = {
  "/v1/events": {
    get: {
      summary: "Streams the client's events from a cursor, once each and in order, as server-sent events.",
      operationId: "EventService_FollowEvents",
      tags: ["EventService"],
      parameters: [
        {
          name: "cursor",
          in: "query",
          description: 'A cursor that was given, or "start" for the oldest event that is kept. Left out, from now on.',
          schema: text,
        },
        { name: "Last-Event-ID", in: "header", description: "A cursor. It overrides the query's.", schema: text },
      ],
      responses: {
        200: answer(
          "Each message has a cursor as its id, and an event as its data. One without data only renews the cursor.",
          "text/event-stream",
          schema("TransactionEvent"),
        ),
        default: answer("An unexpected error response.", "application/json", schema("Status")),
      },
    },
  },
  "/healthz": keyless("Gateway_Health", "Answers while the process runs.", { 200: ok }),
  "/readyz": keyless("Gateway_Ready", "Says whether requests will be served.", {
    200: ok,
    503: answer("not ready", "text/plain", text),
  }),
  "/openapi.json": keyless("Gateway_Swagger", "Describes the API as Swagger 2.0.", { 200: description }),
  "/openapi3.json": keyless("Gateway_OpenAPI", "Describes the API as OpenAPI 3.0.", { 200: description }),
};
