// The routes' types, from the schema that `make lint` writes; and what Gradio gives a component.
import type { components, paths } from "../../../build/schema";

type Method = "get" | "post" | "put" | "delete";
/** The routes at one path: one for each method that the path has. */
type RoutesOf<Path extends keyof paths> = {
  [M in Method]: paths[Path][M] extends { responses: unknown } ? `${Uppercase<M>} ${Path}` : never;
}[Method];
/** What the schema says about a route. */
type Operation<R> = R extends `${infer M} ${infer Path extends keyof paths}`
  ? paths[Path][Lowercase<M> & Method]
  : never;
/** Turns an absent group of parameters into `unknown`, which adds nothing to an intersection. */
type OrUnknown<T> = [NonNullable<T>] extends [never] ? unknown : NonNullable<T>;
type Prefix = "/studio/conversations/{conversation}";
type WithoutPrefix<R> = R extends `${infer M} ${Prefix}${infer Rest}` ? `${M} ${Rest}` : never;

declare global {
  type Schemas = components["schemas"];
  type Changes = Schemas["ConversationChanges"];
  type TurnView = Schemas["TurnView"];
  type TakeView = Schemas["TakeView"];

  /** A method and a path, such as "GET /studio/voices". */
  type Route = { [Path in keyof paths]: RoutesOf<Path> }[keyof paths];
  /** A conversation's route without its prefix, such as "POST /render". */
  type ConversationRoute = WithoutPrefix<Route>;
  /** The route for which a ConversationRoute stands. */
  type WithPrefix<R> = R extends `${infer M} ${infer Rest}` ? `${M} ${Prefix}${Rest}` : never;
  /** A route's path and query parameters. `conversation` is optional, since it has a default. */
  type ParametersOf<R> =
    Operation<R> extends { parameters: { path?: infer Path; query?: infer Query } }
      ? Omit<OrUnknown<Path> & OrUnknown<Query>, "conversation"> & { conversation?: string }
      : never;
  /** A route's JSON body. A route that has none may take a File. */
  type BodyOf<R> =
    Operation<R> extends { requestBody: { content: { "application/json": infer Body } } }
      ? Body
      : File;
  /** The JSON with which a route answers when it succeeds. */
  type AnswerOf<R> =
    Operation<R> extends { responses: { 200: { content: { "application/json": infer Answer } } } }
      ? Answer
      : never;
  /** What follows the route in a call: its parameters and its body, where it needs them. */
  type Arguments<R> =
    BodyOf<R> extends File
      ? object extends ParametersOf<R>
        ? [ParametersOf<R>?]
        : [ParametersOf<R>, File?]
      : [ParametersOf<R>, BodyOf<R>];
  /** The name of one of a conversation's fields, such as "title" or "speed". */
  type FieldName = ParametersOf<WithPrefix<"PUT /fields/{field}">>["field"];

  /** What Gradio gives the `js_on_load` script of a `gr.HTML` component. */
  interface Gradio {
    element: HTMLElement;
    props: { value: unknown };
    trigger(event: string, data?: object): void;
    upload(file: File): Promise<{ path: string; url: string }>;
    watch(prop: string, listener: () => void): void;
  }
  const gradio_config: { root: string };
  interface Navigator {
    audioSession?: { type: string }; // Safari's
  }
}
