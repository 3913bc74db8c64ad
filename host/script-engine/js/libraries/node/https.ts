const { Agent, globalAgent } = host.builtin("http");

export default { Agent, globalAgent };
