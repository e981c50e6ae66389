"""Make the ROOT files beside this script, and RooFit's own likelihood for each pdf in them.

Run it with a Python that has ROOT and Combine: python make_files.py
"""

import json
import random
from array import array
from pathlib import Path

import ROOT

ROOT.gSystem.Load("libHiggsAnalysisCombinedLimit")
ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
ROOT.RooAbsReal.defaultIntegratorConfig().method1D().setLabel("RooAdaptiveGaussKronrodIntegrator1D")
ROOT.RooAbsReal.defaultIntegratorConfig().setEpsAbs(0)
ROOT.RooAbsReal.defaultIntegratorConfig().setEpsRel(1e-12)
HERE = Path(__file__).parent
EDGES = [100, 106, 112, 118, 122, 125, 128, 133, 140, 150, 160]

VARIABLES = """
m[125,110,140] s[4,1,9] wide[7,1,20] a[1.1,0.1,4] minus_a[-1.2,-4,-0.1] n[3,1.5,9]
b[1.6,0.1,4] k[2,1,9] slope[-0.03,-1,0] steep[-0.08,-1,0] power[-3,-9,0] f[0.3,0,1] g[0.2,0,1]
c1[0.6,0,9] c2[0.4,0,9] tiny[-0.002,-1,1] quad[1e-5,-1,1] edge[170,161,200] MH[125,120,130]
pull[0.3,-5,5] t1[0.2,-1,1] t2[-0.1,-1,1] n1[40,0,500] n2[160,0,500] low[90,0,99] fixed[1.5]
"""
#: In the syntax of RooFit's factory, which takes any class.
FUNCTIONS = """
expr::moved('@0*(1+0.01*@1)',m,pull) prod::both(f,k) sum::added(f,g) PolyVar::cubic(f,{a,b,g},1)
expr::logic('(a>1&&b>1||!pull)*f+(pull<0?0.1:g)+1/2+TMath::Max(g,0.1)^2-erf(-g)/10',a,b,pull,f,g)
LinearVar::line(m,fixed,slope) expr::efficiency('0.5+0.4*tanh((x-m)/wide)',x,m,wide)
AsymPow::skew(0.8,1.1,pull) expr::logx('log(x)',x) expr::root('sqrt(x)',x)
"""
PDFS = """
Uniform::uniform({x}) Gaussian::gaussian(x,m,s) Gaussian::swapped(m,x,wide)
Gaussian::of_formula(x,moved,s) Gaussian::of_log(logx,4.8,f)
Gaussian::of_functions(x,m,expr('9*@0+@1+@2+@3+0.01*@4',both,added,cubic,skew,line))
BifurGauss::bifurcated(x,m,s,wide) BreitWigner::breit_wigner(x,m,wide)
Voigtian::voigtian(x,m,wide,s) CBShape::cb_low(x,m,s,a,n) CBShape::cb_high(x,m,s,minus_a,n)
CrystalBall::cb_two(x,m,s,wide,a,n,b,k) CrystalBall::cb_same_sigma(x,m,s,a,n,b,k)
CrystalBall::cb_one(x,m,s,a,n) DoubleCBFast::cb_fast(x,m,s,a,n,b,k)
DoubleCB::cb_double(x,m,s,a,n,b,k) DoubleCrystalBall::cb_diboson(x,m,s,a,n,b,k)
GaussExp::gauss_exp(x,m,wide,a) Landau::landau(x,m,wide) Landau::landau_tail(x,low,g)
Lognormal::lognormal(x,m,b) Gamma::gamma(x,n,wide,low) Johnson::johnson(x,m,wide,f,b)
Novosibirsk::novosibirsk(x,m,wide,t2) ArgusBG::argus(x,edge,power,f)
Exponential::exponential(x,slope) Exponential::faster(x,steep) Power::power_law(x,power)
PowerSum::power_sum(x,{f,g},{power,minus_a}) Polynomial::polynomial(x,{tiny,quad})
Polynomial::from_square(x,{quad},2) Chebychev::chebychev(x,{t1,t2,tiny})
Bernstein::bernstein(x,{1,c1,c2}) LegacyExpPoly::exp_polynomial(x,{slope,quad})
StepBernstein::step_bernstein(x,0,{f,g,c1}) ErfExpPdf::erf_exp(x,slope,m,wide)
ErfPowPdf::erf_power(x,power,m,wide) ErfPow2Pdf::erf_power_2(x,n,f,m,wide)
ErfPowExpPdf::erf_power_exp(x,n,f,m,wide) GausExpPdf::gauss_plus_exp(x,slope,m,s)
Pow2Pdf::power_2(x,n,f) PowPdf::power_1(x,power) QCDPdf::qcd(x,wide,n,f) User1Pdf::user(x,n,k)
ExpNPdf::exp_n(x,slope,m) ExpTailPdf::exp_tail(x,wide,f) Roo2ExpPdf::two_exp(x,slope,tiny,f)
BWRunPdf::running(x,m,wide) PowerExpPdf::power_exp(x,slope,k) PowerLaw::law(x,power)
PowerFunction::law_2(x,power) Fermi::fermi(x,m,wide) RelBW::relativistic(x,m,wide,k)
LevelledExp::levelled(x,wide,f,low,tiny) ggZZPdf_v2::gg_zz(x,m,wide,n1,f,edge,n2,n1,g,low,c1)
qqZZPdf_v2::qq_zz(x,m,wide,n1,f,edge,n2,n1,g,low,c1,MH,n1,n2,c2) ModZPdf::modified_z(x,slope,quad,k)
 ExpPdf::dimuon_exp(x,slope)
SumTwoExpPdf::dimuon_exps(x,slope,steep,f) PowerLawPdf::dimuon_power(x,minus_a)
SumTwoPowerLawPdf::dimuon_powers(x,minus_a,power,f) SUM::fractions(f*gaussian,g*cb_low,exponential)
RSUM::recursive(f*gaussian,g*voigtian,power_law) SUM::nested(g*fractions,bernstein)
SUM::numbers(n1*gaussian,n2*exponential) PROD::product(exponential,bernstein)
SUM::closed_forms(f*cb_two,g*chebychev,tiny*uniform,0.1*gaussian,0.1*dimuon_power,faster)
PROD::product_of_sums(closed_forms,dimuon_exps) EffProd::efficient(exponential,efficiency)
EXPR::generic('pow(1-x/1000,wide)/(x/1000)^(n+logic*log(x/1000))',x,wide,n,logic)
EXPR::peaks('TMath::Gaus(x,m,s,1)+TMath::Landau(x,m,n,1)+TMath::BreitWigner(x,m,k)',x,m,s,n,k)
EXPR::scaled_pdf('exponential*(1+g*root)',exponential,g,root) ASUM::amplitudes(f*logx,root)
WrapperPdf::wrapped(efficiency)
EffProd::efficient_sum(closed_forms,efficiency)
"""
UNREAD = """
FFTConvPdf::convolved(x,gaussian,breit_wigner) PROD::with_constraint(gaussian,Gaussian(m,125,1))
EXPR::sum_of_pdfs('gaussian+f*exponential',gaussian,f,exponential) ExtendPdf::extended(gaussian,n1)
EXPR::bessel('TMath::BesselI0(x/wide)',x,wide)
EffProd::no_closed_form(SUM(f*landau,uniform),efficiency)
"""


def histogram(name, variable, contents):
    made = ROOT.RooDataHist(name, "", [variable])
    for i, content in enumerate(contents):
        made.set(i, content, -1)
    return made


def add_splines(workspace):
    for name, of, at, values, kind in [
        ("width_at_mass", "MH", [120, 124, 127, 130], [3, 3.5, 4.5, 4.6], "CSPLINE"),
        ("mean_at_mass", "MH", [120, 126, 130], [119, 126, 131], "LINEAR"),
        ("shoulder", "x", [95, 115, 130, 145, 165], [3, 2.5, 1.2, 1, 0.4], "CSPLINE"),
    ]:
        points = array("d", at), array("d", values)
        workspace.Import(ROOT.RooSpline1D(name, "", workspace[of], len(at), *points, kind))
    workspace.factory("Gaussian::of_splines(x,mean_at_mass,width_at_mass)")
    workspace.factory("EXPR::spline_in_x('shoulder*exp(slope*x)',shoulder,slope,x)")


def add_binned(workspace):
    x, edges, size = workspace["x"], array("d", EDGES), len(EDGES) - 1
    template = histogram("template", x, [9, 8, 7, 5, 4, 3, 5, 4, 3, 2])
    workspace.Import(template)
    workspace.Import(ROOT.RooHistPdf("histogram", "", [x], template))
    workspace.Import(ROOT.RooHistFunc("steps", "", [x], template))
    workspace.factory("SUM::histogram_and_peak(f*gaussian,histogram)")
    workspace.factory("PROD::histogram_times_slope(histogram,exponential)")
    workspace.factory("EXPR::of_steps('steps^a',steps,a)")
    bins = [
        workspace.factory(f"expr::bin{i}('{12 - i}*(1+t1)^{i % 3}+c1',t1,c1)") for i in range(size)
    ]
    shape = ROOT.TH1D("shape", "", size, edges)
    workspace.Import(
        ROOT.RooParametricHist("parametric", "", x, ROOT.RooArgList(bins), shape),
        RecycleConflictNodes=True,
    )
    workspace.factory(f"sum::all_bins({','.join(b.GetName() for b in bins)})")
    limits = ROOT.TArrayD(len(edges), edges)
    for name, text in {"rhalphabet": "@0/{}/@1", "step_function": "0.9*@0/{}/@1+1e-4"}.items():
        heights = [
            workspace.factory(
                f"expr::{name}{i}('{text.format(float(EDGES[i + 1] - EDGES[i]))}',bin{i},all_bins)"
            )
            for i in range(size)
        ]
        made = ROOT.RooParametricStepFunction(name, "", x, ROOT.RooArgList(heights), limits, size)
        workspace.Import(made, RecycleConflictNodes=True)


def add_others(workspace):
    """Add the classes that the factory cannot make, and the pdfs of two observables."""
    x, f, g, pull = (workspace[name] for name in ("x", "f", "g", "pull"))

    def add(made):
        workspace.Import(made, RecycleConflictNodes=True)

    rate = ROOT.ProcessNormalization("rate", "", 2)
    rate.addLogNormal(1.2, workspace["t1"])
    rate.addAsymmLogNormal(0.8, 1.1, pull)
    rate.addAsymmLogNormal(1.3, 0.9, workspace["a"])
    rate.addOtherFactor(workspace["k"])
    add(rate)
    add(ROOT.RooCheapProduct("cheap", "", ROOT.RooArgList(f, g)))
    add(ROOT.RooRatio("ratio", "", f, g))
    add(ROOT.RooRealSumFunc("weighted", "", ROOT.RooArgList(f, g), ROOT.RooArgList(pull)))
    workspace.factory("Gaussian::of_rates(x,m,sum::rates(rate,cheap,ratio,weighted))")
    shape = ROOT.TH1D("frame", "", len(EDGES) - 1, array("d", EDGES))
    slope = ROOT.RooArgList(workspace["slope"])
    add(
        ROOT.RooParametricShapeBinPdf(
            "only_bins_shape", "", workspace["exponential"], x, slope, shape
        )
    )
    add(ROOT.RooBinSamplingPdf("only_bins_sampled", "", x, workspace["gaussian"], 1e-10))
    equal = ROOT.RooRealVar("x", "", 100, 160)
    equal.setBins(4)
    coarse = histogram("coarse", equal, [9, 4, 5, 1])
    add(ROOT.RooHistPdf("interpolated", "", [x], coarse, 1))
    workspace.factory("SUM::interpolated_and_peak(f*gaussian,interpolated)")
    u, v = workspace.factory("u[0,3]"), workspace.factory("v[0,2]")
    u.setBins(3)
    v.setBins(2)
    plane = ROOT.RooDataHist("plane", "", [u, v])
    sideways = ROOT.RooDataHist("sideways", "", [v, u])
    for i, count in enumerate([4, 9, 1, 6, 0, 3]):
        plane.set(i, count, -1)
        sideways.set(i, i + 1, -1)
    workspace.Import(plane)
    bins = ROOT.RooArgList([workspace[f"bin{i}"] for i in range(6)])
    add(
        ROOT.RooParametricHist2D(
            "plane_bins", "", u, v, bins, ROOT.TH2D("h2", "", 3, 0, 3, 2, 0, 2)
        )
    )
    add(ROOT.RooHistPdf("plane_histogram", "", [v, u], sideways))
    workspace.factory("SUM::plane_sum(f*plane_histogram,plane_bins)")


def zoo():
    workspace = ROOT.RooWorkspace("w")
    workspace.factory("x[100,160]").setBinning(ROOT.RooBinning(len(EDGES) - 1, array("d", EDGES)))
    if failed := [
        line for line in (VARIABLES + FUNCTIONS + PDFS).split() if not workspace.factory(line)
    ]:
        raise RuntimeError(failed)
    x = workspace["x"]
    for order, names in {2: ["c1", "c2"], 3: ["c1", "c2", "g"]}.items():
        coefficients = ROOT.RooArgList([workspace[name] for name in names])
        workspace.Import(
            ROOT.RooBernsteinFast[order](f"fast_bernstein_{order}", "", x, coefficients)
        )
    series = ROOT.RooArgList(workspace["t1"], workspace["t2"])
    workspace.Import(ROOT.RooChebyshevPDF("chebyshev", "", x, series))
    modified = (workspace[name] for name in ("slope", "quad", "k"))
    workspace.Import(ROOT.RooModZPdf("modified_z_bernstein", "", x, *modified, series))
    add_splines(workspace)
    add_binned(workspace)
    add_others(workspace)
    rng = random.Random(1)
    events = ROOT.RooDataSet("events", "", [x])
    for _ in range(40):
        x.setVal(round(rng.choice([rng.gauss(125, 4), rng.uniform(100, 160)]), 3))
        events.add([x])
    workspace.Import(events)
    workspace.Import(histogram("bins", x, [5, 3, 4, 9, 12, 8, 3, 0, 2, 1]))
    return workspace


def twice_nll(workspace, pdf, data, point):
    for name, value in point.items():
        workspace[name].setVal(value)
    observables, total = ROOT.RooArgSet([workspace[x.GetName()] for x in data.get()]), 0
    for i in range(data.numEntries()):
        observables.assign(data.get(i))
        total -= 2 * data.weight() * ROOT.TMath.Log(pdf.getVal(observables))
    return total


def likelihoods(workspace):
    """Return seeded points for each pdf, and by how much -2 ln L of each dataset changes there."""
    rng, answers = random.Random(2), {}
    for pdf in sorted(workspace.allPdfs(), key=lambda pdf: pdf.GetName()):
        kinds = {"plane": ["plane"], "only": ["bins"]}
        datasets = [
            workspace[n] for n in kinds.get(pdf.GetName().split("_")[0], ["bins", "events"])
        ]
        free = (v for v in pdf.getParameters(datasets[0]) if not v.isConstant())
        start = dict(sorted((v.GetName(), v.getVal()) for v in free))
        points = [
            {name: float(f"{value * rng.uniform(0.97, 1.03):.5g}") for name, value in start.items()}
            for _ in range(2)
        ]
        changes = {}
        for data in datasets:
            *moved, first = (twice_nll(workspace, pdf, data, point) for point in [*points, start])
            changes[data.GetName()] = [round(value - first, 9) for value in moved]
        answers[pdf.GetName()] = {"points": points, "changes": changes}
    return answers


def small():
    """A few of each kind of object, to be mutated."""
    workspace = ROOT.RooWorkspace("w")
    x = workspace.factory("x[100,160]")
    x.setBins(6)
    for line in [
        "Gaussian::sig(x,expr::mean('@0*(1+@1/100)',MH[125,120,130],scale[0,-5,5]),width[6,1,20])",
        "Bernstein::bkg(x,{1,expr::square('@0*@0',p[0.8,-9,9]),c[0.4,0,9]})",
        "Exponential::falling(x,slope[-0.02,-1,0])",
        "Power::law(x,power[-2,-9,0])",
        "bkg_norm[300,0,900]",
        "choice_norm[300,0,900]",
    ]:
        workspace.factory(line)
    index = ROOT.RooCategory("index", "")
    choice = ROOT.RooMultiPdf("choice", "", index, [workspace["falling"], workspace["law"]])
    index.setIndex(1)
    workspace.Import(choice, RecycleConflictNodes=True)
    workspace.Import(histogram("data_obs", x, [75, 61, 66, 45, 38, 30]))
    weight = ROOT.RooRealVar("weight", "", 1)
    for name, entries in {
        "at_centres": zip(range(105, 160, 10), [75, 61, 66, 45, 38, 30], strict=True),
        "repeated": [(101, 2), (124, 3), (150.5, 1)],
        "weighted": [(101, 0.5), (124, 3)],
    }.items():
        events = ROOT.RooDataSet(name, "", [x, weight], WeightVar="weight")
        for value, count in entries:
            x.setVal(value)
            events.add([x], count)
        workspace.Import(events)
    return workspace


def write(workspace, name, compression):
    file = ROOT.TFile(str(HERE / name), "RECREATE", "", compression)
    workspace.Write()
    file.Close()


everything = zoo()
lines = (
    f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in likelihoods(everything).items()
)
(HERE / "zoo.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
for line in UNREAD.split():
    everything.factory(line)
write(everything, "zoo.root", 209)
write(small(), "small.root", 0)
