"""Nothing crosses between actors, sessions or agents."""

from ..differences import Json
from .app import App


def actors_and_sessions(app: App) -> None:
    """All at once in one process, and each with a new manager for its second turn."""
    places: list[Json] = [
        {"actor_id": actor, "session_id": session} for actor in ("ann", "bob") for session in ("first", "second")
    ]
    names = [" ".join(place.values()) for place in places]
    for turn in (1, 2):
        managers = [app.manager(**place) for place in places]
        agents = list(map(app.agent, managers))
        for name, agent in zip(names, agents, strict=True):
            agent.state.set(f"turn {turn}", name)
            agent.tool.lookup(id=name)
        for name, agent in zip(names, agents, strict=True):
            app.say(agent, name)
        for manager in managers:
            app.close(manager)
    for name, place in zip(names, places, strict=True):
        agent = app.agent(app.manager(**place))
        app.expect(f"whom {name} hears of", [each for each in names if each in repr(agent.messages)], [name])
        app.expect(f"messages of {name}", len(agent.messages), 12)
        app.expect(f"others in the state of {name}", set(agent.state.get().values()) - {name}, set())
        found_at = {f"{event['actorId']} {event['sessionId']}" for event in app.events_with(name)}
        app.expect(f"where the events of {name} are", found_at, {name})


def each_agent_has_its_own_state(app: App) -> None:
    manager = app.manager()
    agents = {name: app.agent(manager, name) for name in ("planner", "writer")}
    getattr(manager, "_flush_messages", list)()  # so that no batch holds two states of one agent
    for name, agent in agents.items():
        agent.state.set("role", name)
        manager.sync_agent(agent)
    app.close(manager)
    for name in agents:
        app.expect(f"state of {name}", app.agent(agent_id=name).state.get(), {"role": name})
    app.expect("state of a new agent", app.agent(agent_id="newcomer").state.get(), {})
